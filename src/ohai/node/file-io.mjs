// The calls of @ohos.file.fs with which an app stores and reads models, labels and inputs.

import fs from 'node:fs';
import { basename, resolve } from 'node:path';
import { types } from 'node:util';
import { BAD_ARGUMENT, BusinessError, withAsyncCallback } from './errors.mjs';

// In the order of their codes, which start at 13900001.
const CAUSES = `EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT
  EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ETXTBSY EFBIG ENOSPC ESPIPE EROFS
  EMLINK EDEADLK ENAMETOOLONG ENOSYS ENOTEMPTY ELOOP`.split(/\s+/);
const UNKNOWN_CAUSE = 13900042;

const OpenMode = Object.freeze({
  READ_ONLY: fs.constants.O_RDONLY,
  WRITE_ONLY: fs.constants.O_WRONLY,
  READ_WRITE: fs.constants.O_RDWR,
  CREATE: fs.constants.O_CREAT,
  TRUNC: fs.constants.O_TRUNC,
  APPEND: fs.constants.O_APPEND,
  NONBLOCK: fs.constants.O_NONBLOCK,
  DIR: fs.constants.O_DIRECTORY,
  NOFOLLOW: fs.constants.O_NOFOLLOW,
  SYNC: fs.constants.O_SYNC,
});

/** A file is given by its path or by a descriptor. */
const pathOf = (file) => (typeof file === 'number' ? `/proc/self/fd/${file}` : file);
const seconds = (milliseconds) => Math.floor(milliseconds / 1000);

/** A view of the first `length` bytes. Of a typed array, Buffer.from would copy the numbers. */
function bytesOf(buffer, length) {
  if (types.isAnyArrayBuffer(buffer)) return Buffer.from(buffer, 0, length);
  throw new TypeError("the data must be an ArrayBuffer, such as a typed array's .buffer");
}

// In options, `offset` is a position in the file. Without it, the file's own position moves.
const CALLS = {
  open: (path, mode = OpenMode.READ_ONLY) => ({
    fd: fs.openSync(path, mode),
    path: resolve(path),
    name: basename(path),
  }),
  close: (file) => fs.closeSync(file?.fd ?? file),
  read(fd, buffer, { offset = null, length } = {}) {
    const bytes = bytesOf(buffer, length);
    return fs.readSync(fd, bytes, 0, bytes.length, offset);
  },
  write(fd, content, { offset = null, length } = {}) {
    const whole = typeof content === 'string' ? Buffer.from(content) : bytesOf(content);
    const bytes = whole.subarray(0, length);
    return fs.writeSync(fd, bytes, 0, bytes.length, offset);
  },
  readText: (path, { offset = 0, length } = {}) =>
    fs.readFileSync(path).subarray(offset).subarray(0, length).toString(),
  stat(file) {
    const facts = fs.statSync(pathOf(file));
    return {
      size: facts.size,
      mode: facts.mode & 0o777,
      atime: seconds(facts.atimeMs),
      mtime: seconds(facts.mtimeMs),
      ctime: seconds(facts.ctimeMs),
      isFile: () => facts.isFile(),
      isDirectory: () => facts.isDirectory(),
    };
  },
  access: (path) => fs.existsSync(path),
  listFile: (path, { recursion = false, listNum, filter: { suffix = [''] } = {} } = {}) =>
    fs
      .readdirSync(path, { recursive: recursion })
      .filter((name) => !recursion || !fs.statSync(resolve(path, name)).isDirectory())
      .filter((name) => suffix.some((ending) => name.endsWith(ending)))
      .slice(0, listNum || undefined)
      .map((name) => (recursion ? `/${name}` : name)),
  mkdir: (path, recursive = false) => void fs.mkdirSync(path, { recursive }),
  rmdir(path) {
    fs.opendirSync(path).closeSync(); // Fails for a file.
    fs.rmSync(path, { recursive: true });
  },
  unlink: (path) => fs.unlinkSync(path),
  rename: (from, to) => fs.renameSync(from, to),
  copyFile: (from, to) => fs.copyFileSync(pathOf(from), pathOf(to)),
  fsync: (fd) => fs.fsyncSync(fd),
};

function codeOf(error) {
  if (!error.syscall) return BAD_ARGUMENT;
  return CAUSES.includes(error.code) ? 13900001 + CAUSES.indexOf(error.code) : UNKNOWN_CAUSE;
}

export const fileIo = { OpenMode };
export default fileIo;

for (const [name, call] of Object.entries(CALLS)) {
  fileIo[`${name}Sync`] = (...values) => {
    try {
      return call(...values);
    } catch (error) {
      throw new BusinessError(codeOf(error), `${name}: ${error.message}`);
    }
  };
  fileIo[name] = withAsyncCallback(fileIo[`${name}Sync`]);
}
