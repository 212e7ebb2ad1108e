import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { mindSporeLite as ms } from '@kit.MindSporeLiteKit';
import byModuleName from '@ohos.ai.mindSporeLite';
import { contentOf, SCORES, scoresOf } from './values.mjs';

const SOURCES = { File: (path) => path, Buffer: contentOf, Fd: (path) => fs.openSync(path) };

test('both names give one module, with the enums', () => {
  assert.equal(byModuleName, ms);
  const last = (name) => Object.entries(ms[name]).at(-1).join(' ');
  assert.equal(last('DataType'), 'NUMBER_TYPE_FLOAT64 44');
  assert.equal(last('Format'), 'KCHW 5');
  assert.equal(last('ThreadAffinityMode'), 'LITTLE_CORES_FIRST 2');
  assert.equal(last('QuantizationType'), 'FULL_QUANT 2');
  assert.equal(last('OptimizationLevel'), 'AUTO 4');
  assert.equal(last('PerformanceMode'), 'PERFORMANCE_EXTREME 4');
  assert.equal(last('Priority'), 'PRIORITY_HIGH 3');
  assert.equal(last('NNRTDeviceType'), 'NNRTDEVICE_ACCELERATOR 3');
});

test('the JavaScript thread goes on during a load, even the first', async () => {
  let turns = 0;
  const timer = setInterval(() => turns++, 1);
  const pending = ms.loadModelFromFile('wide.ms');
  assert.ok(!fs.readFileSync('/proc/self/maps').includes('libpython'), 'the call started Python');
  await pending;
  clearInterval(timer);
  assert.ok(turns > 1);
});

for (const [kind, sourceOf] of Object.entries(SOURCES)) {
  test(`loadModelFrom${kind}, in each form`, async () => {
    const load = ms[`loadModelFrom${kind}`];
    const source = sourceOf('dense.ms');
    const context = { target: ['cpu'], cpu: { threadNum: 1, threadAffinityCoreList: [0] } };
    const models = await Promise.all([
      load(source),
      load(source, context),
      new Promise((done) => assert.equal(load(source, done), undefined)),
      new Promise((done) => assert.equal(load(source, context, done), undefined)),
      ms[`loadTrainModelFrom${kind}`](source),
    ]);
    for (const model of models) assert.deepEqual(await scoresOf(model), SCORES);
  });
}

test('a source may be dropped as soon as the call returns', async () => {
  const buffer = contentOf('dense.ms');
  const fd = fs.openSync('dense.ms');
  fs.readSync(fd, Buffer.alloc(10));
  const loads = [ms.loadModelFromBuffer(buffer), ms.loadModelFromFd(fd)];
  new Uint8Array(buffer).fill(0);
  fs.closeSync(fd);
  for (const model of await Promise.all(loads)) assert.deepEqual(await scoresOf(model), SCORES);
});

test('a context may be changed as soon as the call returns', async () => {
  const context = { target: ['cpu'], nnrt: { deviceID: 1n } };
  const pending = ms.loadModelFromFile('dense.ms', context);
  context.target[0] = 'nnrt';
  assert.deepEqual(await scoresOf(await pending), SCORES);
});

test('a long path that is not ASCII', async () => {
  const path = `${getContext().filesDir}/${'模型 '.repeat(30)}.ms`;
  fs.copyFileSync('dense.ms', path);
  assert.deepEqual(await scoresOf(await ms.loadModelFromFile(path)), SCORES);
});

const FAILURES = [
  ['ModelFromFile', '', 1000000, /empty/],
  ['ModelFromFile', 'missing.ms', 1000000, /missing\.ms/],
  ['ModelFromFile', 'npu.ini', 1000002, /OH_AI_ModelBuildFromFile/],
  ['ModelFromFile', 'dense.ms\0', 1000003, /NUL/],
  ['ModelFromBuffer', new Uint8Array(contentOf('dense.ms')), 1000003, /\.buffer/],
  ['ModelFromBuffer', new ArrayBuffer(0), 1000004, /empty/],
  ['ModelFromBuffer', contentOf('dense.ms').slice(0, 99), 1000005, /damaged/],
  ['ModelFromFd', -1, 1000007, /descriptor -1/],
  ['ModelFromFd', fs.openSync('.'), 1000007, /not that of a file/],
  ['ModelFromFd', fs.openSync('npu.ini'), 1000007, /OH_AI_ModelBuild/],
  ['TrainModelFromFile', 'missing.ms', 1000008, /missing\.ms/],
  ['TrainModelFromFile', 'npu.ini', 1000009, /OH_AI_TrainModelBuildFromFile/],
  ['TrainModelFromBuffer', null, 1000010, /ArrayBuffer/],
  ['TrainModelFromBuffer', contentOf('npu.ini'), 1000011, /OH_AI_TrainModelBuild/],
  ['TrainModelFromFd', 9999, 1000012, /descriptor 9999/],
];
for (const [name, source, code, message] of FAILURES) {
  test(`load${name} rejects with ${code} and ${message}`, () =>
    assert.rejects(ms[`load${name}`](source), { code, message }));
}

const BAD_CONTEXTS = [
  ['cpu', /must be an object/],
  [{ target: ['gpu'] }, /context\.target is \[ 'gpu' \]/],
  [{ target: [] }, /context\.target/],
  [{ cpu: { threadNum: -1 } }, /threadNum is -1/],
  [{ cpu: { threadAffinityMode: 3 } }, /threadAffinityMode/],
  [{ target: ['nnrt'], nnrt: { deviceID: 1 } }, /bigint/],
  [{ target: ['nnrt'], nnrt: { deviceID: 1n } }, /device/],
  [{ target: ['nnrt'], nnrt: { priority: 4 } }, /priority/],
  [{ target: ['nnrt'], nnrt: { extensions: [{ name: 'CachePath' }] } }, /extensions/],
];
test('a bad context is refused with its cause', async () => {
  for (const [context, message] of BAD_CONTEXTS) {
    await assert.rejects(ms.loadModelFromFile('dense.ms', context), { code: 1000001, message });
  }
});

test('a listed device runs a model, with its extensions', async () => {
  const [device] = ms.getAllNNRTDeviceDescriptions();
  assert.equal(device.deviceName(), 'NPU_test');
  assert.equal(device.deviceType(), ms.NNRTDeviceType.NNRTDEVICE_ACCELERATOR);
  const cache = getContext().cacheDir;
  const extensions = Object.entries({
    CachePath: cache,
    CacheVersion: '1',
    ModelName: 'dense',
  }).map(([name, text]) => ({ name, value: new TextEncoder().encode(text).buffer }));
  const nnrt = { deviceID: device.deviceID(), performanceMode: 3, priority: 1, extensions };
  const model = await ms.loadModelFromFile('dense.ms', { target: ['nnrt'], nnrt });
  assert.deepEqual(await scoresOf(model), SCORES);
  assert.notDeepEqual(fs.readdirSync(cache), []);
});

const MEBIBYTE = 2 ** 20;
const wide = `${getContext().tempDir}/wide.ms`;
fs.copyFileSync('wide.ms', wide);
let variant = 0;

/** How much the process grows if `load` is called for `count` models of 4 MiB that share nothing. */
async function growth(count, load) {
  const before = process.memoryUsage.rss();
  const fd = fs.openSync(wide, 'r+');
  for (let i = 0; i < count; i++) {
    fs.writeSync(fd, Float32Array.of(++variant), 0, 4, MEBIBYTE / 2);
    await load(wide);
  }
  return process.memoryUsage.rss() - before;
}

test('the garbage collector frees models in time', async () => {
  await growth(20, ms.loadModelFromFile);
  assert.ok((await growth(60, ms.loadModelFromFile)) < 120 * MEBIBYTE);
});

test("a Worker's models end with it", async () => {
  const script = `${getContext().tempDir}/worker.mjs`;
  const load = "(await import('@ohos.ai.mindSporeLite')).default.loadModelFromFile";
  fs.writeFileSync(script, `globalThis.model = await ${load}(process.argv[2])`);
  const inWorker = (path) => once(new Worker(script, { argv: [path] }), 'exit');
  await growth(3, inWorker);
  assert.ok((await growth(12, inWorker)) < 40 * MEBIBYTE);
});
