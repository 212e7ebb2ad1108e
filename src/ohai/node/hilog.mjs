// @ohos.hilog. It prints through the C library, so both languages have one threshold and callback.

import { inspect } from 'node:util';
import { c } from './native.mjs';

const LogLevel = Object.freeze({ DEBUG: 3, INFO: 4, WARN: 5, ERROR: 6, FATAL: 7 });
const PreferStrategy = Object.freeze({
  UNSET_LOGLEVEL: 0,
  PREFER_CLOSE_LOG: 1,
  PREFER_OPEN_LOG: 2,
});

const plain = (text) => String(text).replaceAll('\0', '\\0');

function fill(format, values) {
  return plain(format).replace(/%(?:\{(public|private)\})?([disoO%])/g, (mark, privacy, kind) => {
    if (kind === '%') return '%';
    if (values.length === 0) return mark;
    const value = values.shift();
    if (privacy !== 'public') return '<private>';
    return plain('oO'.includes(kind) ? inspect(value) : value);
  });
}

function printer(level) {
  return (domain, tag, format, ...given) => {
    // As on a phone, where an app's Logger class passes its own rest parameter on unspread.
    const values = given.length === 1 && Array.isArray(given[0]) ? [...given[0]] : given;
    c.OH_LOG_PrintMsg(level, Number(domain), plain(tag), fill(format, values));
  };
}

export const hilog = {
  LogLevel,
  PreferStrategy,
  debug: printer(LogLevel.DEBUG),
  info: printer(LogLevel.INFO),
  warn: printer(LogLevel.WARN),
  error: printer(LogLevel.ERROR),
  fatal: printer(LogLevel.FATAL),
  isLoggable: (domain, tag, level) => c.OH_LOG_IsLoggable(domain, plain(tag), level),
  setLogLevel: (level, prefer) => c.OH_LOG_SetLogLevel(level, prefer),
  setMinLogLevel: (level) => c.OH_LOG_SetLogLevel(level, PreferStrategy.PREFER_CLOSE_LOG),
};
export default hilog;
