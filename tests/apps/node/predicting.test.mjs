import assert from 'node:assert/strict';
import { test } from 'node:test';
import { mindSporeLite as ms } from '@kit.MindSporeLiteKit';
import { FEATURES, filled, floats, SCORES, scoresOf, valuesOf } from './values.mjs';

const pair = await ms.loadModelFromFile('pair.ms');

test('tensors describe themselves, and copy their data in and out', () => {
  const [a, b] = pair.getInputs();
  assert.deepEqual(
    { ...b },
    { name: 'b', shape: [1, 3], elementNum: 3, dataSize: 12, dtype: 43, format: ms.Format.NCHW },
  );
  const given = floats(1, 2, 3);
  a.setData(given);
  new Float32Array(given).fill(9);
  new Float32Array(a.getData()).fill(9);
  assert.deepEqual(valuesOf(a), [1, 2, 3]);
  assert.deepEqual(valuesOf(pair.getInputs()[0]), [0, 0, 0]);
});

test('setData refuses another size, and a typed array', () => {
  const [a] = pair.getInputs();
  assert.throws(() => a.setData(floats(1)), { code: 1000013, message: /'a'.* 12 bytes, and 4/ });
  assert.throws(() => a.setData(new Float32Array(3)), { code: 1000013, message: /\.buffer/ });
});

test('each prediction keeps its own inputs and results', async () => {
  const inputs = filled(pair, floats(0, 0, 0), floats(1, 2, 3));
  const pending = Array.from({ length: 200 }, (_, i) => {
    inputs[0].setData(floats(i, i, i));
    return pair.predict(inputs);
  });
  for (const [i, [sum, difference]] of (await Promise.all(pending)).entries()) {
    assert.deepEqual([sum.name, valuesOf(sum)], ['sum', [i + 1, i + 2, i + 3]]);
    assert.deepEqual(valuesOf(difference), [i - 1, i - 2, i - 3]);
  }
});

test('an output, or anything with getData, serves as an input', async () => {
  const buffer = floats(1, 2, 3);
  const homemade = { getData: () => buffer };
  const pending = new Promise((done) => pair.predict([homemade, homemade], done));
  new Float32Array(buffer).fill(1);
  const [doubled] = await pending;
  assert.deepEqual(valuesOf((await pair.predict([doubled, homemade]))[0]), [3, 5, 7]);
});

test('inputs that do not suit are rejected', async () => {
  const [a] = pair.getInputs();
  for (const [inputs, message] of [
    [undefined, /list of 2 inputs, and got no list/],
    [[a], /list of 2 inputs, and got 1/],
    [[a, floats(1, 2, 3)], /no tensor/],
    [[a, { getData: () => floats(1) }], /'b'.* 12 bytes, and 4/],
  ]) {
    await assert.rejects(pair.predict(inputs), { code: 401, message });
  }
});

test('a failed run rejects with its cause, and the next one runs', async () => {
  const model = await ms.loadModelFromFile('scatter.ms');
  const [bad, good] = [7, 1].map((i) => model.predict(filled(model, Int32Array.of(i).buffer)));
  await assert.rejects(bad, { code: -1, message: /OH_AI_ModelPredict: node 'raised'/ });
  assert.deepEqual(valuesOf((await good)[0]), [0, 5, 0]);
});

test("an output's shape may depend on the data", async () => {
  const model = await ms.loadModelFromFile('unique.ms');
  const pending = [floats(1, 1, 1, 2), FEATURES].map((x) => model.predict(filled(model, x)));
  const [[few], [many]] = await Promise.all(pending);
  assert.deepEqual([few.shape, valuesOf(few)], [[2], [1, 2]]);
  assert.deepEqual([many.shape, valuesOf(many)], [[4], [1, 2, 3, 4]]);
});

test('a model with an open dimension runs once it is resized', async () => {
  const model = await ms.loadModelFromFile('dynamic.ms');
  assert.throws(() => filled(model, FEATURES), /until the model is resized/);
  await assert.rejects(model.predict(model.getInputs()), /until the model is resized/);
  assert.equal(model.resize(model.getInputs(), [[1, 4]]), true);
  assert.deepEqual(await scoresOf(model), SCORES);
  assert.equal(model.resize(model.getInputs(), [[0, 4]]), true);
  assert.deepEqual((await model.predict(model.getInputs()))[0].shape, [0, 3]);
});

test('predictions that were called before a resize run at the old shape', async () => {
  const model = await ms.loadModelFromFile('dense.ms');
  const old = filled(model, FEATURES);
  const pending = Array.from({ length: 20 }, () => model.predict(old));
  assert.equal(model.resize(old, [[2, 4]]), true);
  const [both] = await model.predict(filled(model, floats(1, 2, 3, 4, 0, 0, 0, 0)));
  assert.deepEqual(valuesOf(both), [...SCORES, 1, 2, 3]);
  for (const [scores] of await Promise.all(pending)) assert.deepEqual(valuesOf(scores), SCORES);
  await assert.rejects(model.predict(old), { code: 401 });
});

test('a failed resize gives false, and changes nothing', async () => {
  const model = await ms.loadModelFromFile('dense.ms');
  for (const dims of [[[1, 5]], [[1.5, 4]], [[-2, 4]], [Array(40).fill(1)], [], [1, 4], null]) {
    assert.equal(model.resize(model.getInputs(), dims), false);
  }
  assert.equal(model.resize([], [[2, 4]]), false);
  assert.deepEqual(await scoresOf(model), SCORES);
});
