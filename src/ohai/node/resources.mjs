// The raw files of a resource manager. The C library opens them, so both languages see the same.

import { BAD_ARGUMENT, demand, withAsyncCallback } from './errors.mjs';
import { c } from './native.mjs';

const INVALID_PATH = 9001005;

export class ResourceManager {
  #descriptors = new Map();

  constructor(folder) {
    /** What native code reads. It survives being posted to a Worker. */
    this.rawfileFolder = folder;
  }

  getRawFileContentSync(name) {
    return this.#withFile(name, (file) => {
      const content = new Uint8Array(c.OH_ResourceManager_GetRawFileSize64(file));
      const count = c.OH_ResourceManager_ReadRawFile64(file, content.buffer);
      demand(count === content.length, INVALID_PATH, `cannot read all of the rawfile '${name}'`);
      return content;
    });
  }

  /** As on a phone, a name has one descriptor, until closeRawFd. */
  getRawFdSync(name) {
    if (!this.#descriptors.has(name)) {
      this.#withFile(name, (file) => {
        const fd = c.raw_file_descriptor(file);
        demand(fd >= 0, INVALID_PATH, `cannot open another descriptor for the rawfile '${name}'`);
        const length = c.OH_ResourceManager_GetRawFileSize64(file);
        this.#descriptors.set(name, { fd, offset: 0, length });
      });
    }
    return { ...this.#descriptors.get(name) };
  }

  closeRawFdSync(name) {
    demand(this.#descriptors.has(name), INVALID_PATH, `the rawfile '${name}' is not open`);
    const { fd } = this.#descriptors.get(name);
    this.#descriptors.delete(name);
    c.OH_ResourceManager_ReleaseRawFileDescriptor64(fd);
  }

  getRawFileListSync(name) {
    const dir = this.#open(c.OH_ResourceManager_OpenRawDir, name, 'folder');
    const length = c.OH_ResourceManager_GetRawFileCount(dir);
    const names = Array.from({ length }, (_, i) => c.OH_ResourceManager_GetRawFileName(dir, i));
    c.OH_ResourceManager_CloseRawDir(dir);
    return names;
  }

  isRawDir(name) {
    if (name === '') return false;
    return this.#ask(c.OH_ResourceManager_IsRawDir, name) || this.#withFile(name, () => false);
  }

  #ask(cFunction, name) {
    const isName = typeof name === 'string' && !name.includes('\0');
    demand(isName, BAD_ARGUMENT, "a rawfile's name must be a string without a NUL");
    demand(this.rawfileFolder, INVALID_PATH, `cannot open '${name}': OHAI_RAWFILE is not set`);
    const manager = c.OHAI_OpenResourceManager(this.rawfileFolder);
    demand(manager, INVALID_PATH, `OHAI_RAWFILE is '${this.rawfileFolder}', which is no folder`);
    const answer = cFunction(manager, name);
    c.OH_ResourceManager_ReleaseNativeResourceManager(manager);
    return answer;
  }

  #open(cFunction, name, kind) {
    const handle = this.#ask(cFunction, name);
    demand(handle, INVALID_PATH, `there is no ${kind} '${name}' inside '${this.rawfileFolder}'`);
    return handle;
  }

  #withFile(name, use) {
    const file = this.#open(c.OH_ResourceManager_OpenRawFile64, name, 'file');
    try {
      return use(file);
    } finally {
      c.OH_ResourceManager_CloseRawFile64(file);
    }
  }
}

for (const name of ['getRawFileContent', 'getRawFd', 'closeRawFd', 'getRawFileList']) {
  ResourceManager.prototype[name] = function (...values) {
    return withAsyncCallback(this[`${name}Sync`].bind(this))(...values);
  };
}
