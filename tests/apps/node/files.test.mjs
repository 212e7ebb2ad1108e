// Runs with the folder that the fixture `rawfile` of conftest.py fills.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import { fileIo } from '@kit.CoreFileKit';
import fs from '@ohos.file.fs';

const { resourceManager: resources, filesDir } = getContext();
const decode = (buffer) => new TextDecoder().decode(buffer);

test("a rawfile's content fills its buffer, in each form", async () => {
  const contents = [
    resources.getRawFileContentSync('模型/é.txt'),
    await resources.getRawFileContent('模型/é.txt'),
    await promisify(resources.getRawFileContent).call(resources, '模型/é.txt'),
  ];
  for (const content of contents) assert.equal(decode(content.buffer), 'accent');
  assert.equal(resources.getRawFileContentSync('模型/a..b').length, 0);
});

test('nothing outside the folder is served', async () => {
  for (const name of ['missing', '../rawfile-other/secret', 'link-out/secret', 'pipe', '模型']) {
    await assert.rejects(resources.getRawFileContent(name), { code: 9001005 });
    await assert.rejects(resources.getRawFd(name), { code: 9001005 });
  }
  await assert.rejects(resources.getRawFileList('..'), { code: 9001005 });
  await assert.rejects(resources.getRawFileContent('letters.txt\0'), { code: 401 });
  const error = await new Promise((done) => resources.getRawFileContent('missing', done));
  assert.match(error.message, /no file 'missing' inside/);
});

test('folders are listed', async () => {
  assert.deepEqual(await resources.getRawFileList('模型'), ['a..b', 'empty', 'é.txt']);
  assert.deepEqual([resources.isRawDir('模型'), resources.isRawDir('letters.txt')], [true, false]);
});

test("a rawfile is copied to the app's folder through its descriptor", async () => {
  const { fd, offset, length } = await resources.getRawFd('letters.txt');
  const buffer = new ArrayBuffer(100);
  assert.equal(fs.readSync(fd, buffer, { offset: offset + 1, length: length - 2 }), 4);
  await resources.closeRawFd('letters.txt');
  assert.throws(() => fs.readSync(fd, buffer), { code: 13900008 });

  const path = `${filesDir}/copy`;
  const file = await fs.open(path, fs.OpenMode.READ_WRITE | fs.OpenMode.CREATE);
  assert.equal(await fs.write(file.fd, buffer, { length: 4 }), 4);
  assert.equal(fs.writeSync(file.fd, 'é'), 2);
  assert.equal(fs.statSync(file.fd).size, 6);
  await fs.close(file);
  assert.equal(await fs.readText(path), 'bcdeé');
  assert.equal(fs.readTextSync(path, { offset: 1, length: 2 }), 'cd');
});

test('a typed array is refused, where its buffer was meant', () => {
  const { fd } = fs.openSync(`${filesDir}/floats`, fs.OpenMode.READ_WRITE | fs.OpenMode.CREATE);
  for (const call of [fs.readSync, fs.writeSync]) {
    assert.throws(() => call(fd, Float32Array.of(0.5)), { code: 401, message: /\.buffer/ });
  }
  assert.equal(fs.statSync(fd).size, 0);
});

test('files are listed, moved and removed', async () => {
  assert.equal(fileIo, fs);
  const top = `${filesDir}/top`;
  fs.mkdirSync(`${top}/inner`, true);
  fs.copyFileSync(resources.getRawFdSync('letters.txt').fd, `${top}/a.txt`);
  await fs.copyFile(`${top}/a.txt`, `${top}/b.bin`);
  fs.renameSync(`${top}/a.txt`, `${top}/inner/a.txt`);
  assert.deepEqual(fs.listFileSync(top).sort(), ['b.bin', 'inner']);
  const search = { recursion: true, filter: { suffix: ['.txt'] } };
  assert.deepEqual(fs.listFileSync(top, search), ['/inner/a.txt']);
  assert.throws(() => fs.rmdirSync(`${top}/b.bin`), { code: 13900018 });
  fs.unlinkSync(`${top}/b.bin`);
  assert.deepEqual([fs.accessSync(`${top}/b.bin`), await fs.access(top)], [false, true]);
  await assert.rejects(fs.mkdir(top), { code: 13900015 });
  fs.rmdirSync(top);
  await assert.rejects(fs.stat(top), { code: 13900002, message: /top/ });
  assert.throws(() => fs.openSync(), { code: 401 });
});

test("a Worker has the same app's folder", async () => {
  const path = `${filesDir}/worker.mjs`;
  const file = fs.openSync(path, fs.OpenMode.WRITE_ONLY | fs.OpenMode.CREATE);
  const post = "(await import('node:worker_threads')).parentPort.postMessage";
  fs.writeSync(file.fd, `${post}(getContext().filesDir)`);
  assert.deepEqual(await once(new Worker(path), 'message'), [filesDir]);
});

test('an unset or wrong OHAI_RAWFILE is named', async () => {
  for (const folder of ['', 'missing']) {
    process.env.OHAI_RAWFILE = folder;
    await assert.rejects(getContext().resourceManager.getRawFileContent('a'), /OHAI_RAWFILE/);
  }
});
