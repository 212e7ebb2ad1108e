// The global getContext(): an app's resources and its private folders.

import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { getEnvironmentData, isMainThread, setEnvironmentData } from 'node:worker_threads';
import { ResourceManager } from './resources.mjs';

// The process and its Workers share one sandbox, which is made on demand and ends with it.
const SANDBOX = 'ohai sandbox';
const sandbox = getEnvironmentData(SANDBOX) ?? join(tmpdir(), `ohai-app-${randomUUID()}`);
setEnvironmentData(SANDBOX, sandbox);
if (isMainThread) process.on('exit', () => rmSync(sandbox, { recursive: true, force: true }));

function privateFolder(name) {
  const path = join(sandbox, name);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

let resources;

const context = {
  get resourceManager() {
    const folder = process.env.OHAI_RAWFILE ? resolve(process.env.OHAI_RAWFILE) : '';
    if (resources?.rawfileFolder !== folder) resources = new ResourceManager(folder);
    return resources;
  },
  get filesDir() {
    return privateFolder('files');
  },
  get cacheDir() {
    return privateFolder('cache');
  },
  get tempDir() {
    return privateFolder('temp');
  },
  getApplicationContext: () => context,
};

export const getContext = () => context;
