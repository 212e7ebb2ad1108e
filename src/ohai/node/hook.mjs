// For `node --import`: gives an app's code the modules and the globals that a phone has.

import module from 'node:module';
import { MessageChannel } from 'node:worker_threads';
import { getContext } from './context.mjs';
import { load, resolve } from './loader.mjs';
import { exportedNames } from './native.mjs';

const CAPABILITIES = [
  'SystemCapability.AI.MindSporeLite',
  'SystemCapability.FileManagement.File.FileIO',
  'SystemCapability.Global.ResourceManager',
  'SystemCapability.HiviewDFX.HiLog',
];

globalThis.getContext = getContext;
globalThis.canIUse = (capability) => CAPABILITIES.includes(capability);

if (module.registerHooks) {
  module.registerHooks({ resolve, load });
} else {
  // Before Node 22.15 a loader has a thread of its own, where no native module must start.
  const { port1, port2 } = new MessageChannel();
  port1.on('message', ({ path, reply }) => reply.postMessage(exportedNames(path))).unref();
  module.register('./loader.mjs', import.meta.url, { data: port2, transferList: [port2] });
}
