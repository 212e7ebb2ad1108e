// Module hooks for the system's kits, for native modules and for ArkTS files.
// They await nothing themselves, so they suit both module.registerHooks and module.register.

import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join, resolve as resolvePath } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { MessageChannel } from 'node:worker_threads';
import { exportedNames } from './native.mjs';

const KITS = new Map([
  ['@kit.MindSporeLiteKit', './mindspore/index.mjs'],
  ['@ohos.ai.mindSporeLite', './mindspore/index.mjs'],
  ['@kit.PerformanceAnalysisKit', './hilog.mjs'],
  ['@ohos.hilog', './hilog.mjs'],
  ['@kit.CoreFileKit', './file-io.mjs'],
  ['@ohos.file.fs', './file-io.mjs'],
]);
const ENDINGS = ['', '.ets', '.ts', '.js', '/Index.ets', '/index.ets', '/index.ts'];

const isFile = (path) => statSync(path, { throwIfNoEntry: false })?.isFile();
const isTypeScript = (url) => /^file:[^?#]*\.e?ts([?#]|$)/.test(url ?? '');
const found = (url) => ({ url: url.href, shortCircuit: true });
const asModule = (source) => ({ format: 'module', source, shortCircuit: true });

let importingThread;

/** Called only on a loader's own thread, with a port to the thread that it serves. */
export function initialize(port) {
  importingThread = port;
}

export function resolve(specifier, context, nextResolve) {
  if (KITS.has(specifier)) return found(new URL(KITS.get(specifier), import.meta.url));
  if (/^@(kit|ohos|hms|system)\.[^/]*$/.test(specifier)) {
    const kits = [...KITS.keys()].join(', ');
    throw new Error(`ohai has no '${specifier}', which ${context.parentURL} uses; it has ${kits}`);
  }
  if (/^lib[^/]*\.so$/.test(specifier)) return found(pathToFileURL(findLibrary(specifier)));
  if (isTypeScript(context.parentURL) && /^\.\.?(\/|$)/.test(specifier)) {
    const stem = join(fileURLToPath(context.parentURL), '..', specifier);
    const ending = ENDINGS.find((ending) => isFile(stem + ending));
    if (ending) return nextResolve(pathToFileURL(stem + ending).href, context);
  }
  return nextResolve(specifier, context);
}

export function load(url, context, nextLoad) {
  if (isTypeScript(url)) return asModule(stripTypes(fileURLToPath(url)));
  if (!/^file:.*\.so$/.test(url)) return nextLoad(url, context);
  const path = fileURLToPath(url);
  if (!importingThread) return wrapLibrary(path, exportedNames(path));
  const { port1, port2 } = new MessageChannel();
  importingThread.postMessage({ path, reply: port2 }, [port2]);
  return once(port1, 'message').then(([names]) => wrapLibrary(path, names));
}

function findLibrary(name) {
  const folders = (process.env.OHAI_NATIVE_LIBS ?? '').split(delimiter).filter(Boolean);
  const path = folders.map((folder) => resolvePath(folder, name)).find(isFile);
  if (path) return path;
  const looked = folders.length ? `it is ${folders.join(delimiter)}` : 'it is not set';
  throw new Error(`cannot find ${name} in a folder of OHAI_NATIVE_LIBS; ${looked}`);
}

/** ArkTS imports a native module whole, or by its members' names. */
function wrapLibrary(path, names) {
  if (!Array.isArray(names)) throw names;
  const quote = JSON.stringify;
  const members = names
    .filter((name) => name !== 'default')
    .map((name, i) => `const m${i} = library[${quote(name)}]; export { m${i} as ${quote(name)} };`);
  return asModule(`
    import { loadNative } from ${quote(new URL('./native.mjs', import.meta.url))};
    const library = loadNative(${quote(path)});
    export default library;
    ${members.join('\n')}`);
}

/** Node's own stripping would not do: it keeps imports of types, and refuses enums. */
function stripTypes(path) {
  return findEsbuild(path).transformSync(readFileSync(path, 'utf8'), {
    loader: 'ts',
    format: 'esm',
    target: `node${process.versions.node}`,
    sourcefile: path,
    sourcemap: 'inline',
    tsconfigRaw: {
      compilerOptions: { experimentalDecorators: true, useDefineForClassFields: false },
    },
  }).code;
}

function findEsbuild(path) {
  for (const from of [path, join(process.cwd(), '/')]) {
    try {
      return createRequire(from)('esbuild');
    } catch (error) {
      if (error.code !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  throw new Error(`${path} needs esbuild: run \`npm install --save-dev esbuild\` in your project`);
}
