// How OpenHarmony's modules report failures.

/** The code that every module gives for an argument of the wrong type or range. */
export const BAD_ARGUMENT = 401;

export class BusinessError extends Error {
  name = 'BusinessError';

  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export function demand(condition, code, message) {
  if (!condition) throw new BusinessError(code, message);
}

/** Gives `body` both asynchronous forms: a promise, or a last argument `(error, result) => {}`. */
export function withAsyncCallback(body) {
  return (...values) => {
    const callback = typeof values.at(-1) === 'function' ? values.pop() : undefined;
    const promise = (async () => body(...values))();
    if (!callback) return promise;
    promise.then((result) => callback(null, result), callback);
  };
}
