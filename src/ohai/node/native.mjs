// Native modules: an app's, and ohai's own binding.

import { fileURLToPath } from 'node:url';

const loaded = new Map();

export function loadNative(path) {
  if (!loaded.has(path)) {
    const module = { exports: {} };
    process.dlopen(module, path);
    loaded.set(path, module.exports);
  }
  return loaded.get(path);
}

/** The names to import from a native module, or the error that loading it gave. */
export function exportedNames(path) {
  try {
    return Object.getOwnPropertyNames(loadNative(path) ?? {});
  } catch (error) {
    return error;
  }
}

/** The C functions that native/node/functions.c lists. */
export const c = loadNative(fileURLToPath(new URL('../lib/ohai.node', import.meta.url)));

/** Calls one of `c` on Node's thread pool. Its buffers must not change meanwhile. */
export function offThread(cFunction, ...values) {
  return new Promise((resolve) => {
    const onDone = Object.assign((result) => resolve(result), { values });
    cFunction.start(onDone, ...values);
  });
}
