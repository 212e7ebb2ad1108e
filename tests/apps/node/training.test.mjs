import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { mindSporeLite as ms } from '@kit.MindSporeLiteKit';
import { FEATURES, filled, floats, SCORES, scoresOf, valuesOf } from './values.mjs';

const load = (trainCfg) => ms.loadTrainModelFromFile('trainable.ms', trainCfg);
const biasOf = (model) => model.getWeights().find(({ name }) => name === 'bias');

// The first score is 6 too high, so the mean squared error gives its bias a gradient of 4.
const step = (model) => model.runStep(filled(model, FEATURES, floats(15, 12, 3)));

async function loadForTraining() {
  const model = await load();
  model.trainMode = true;
  model.learningRate = 0.125;
  return model;
}

test('a step moves the live weights, but only in train mode', async () => {
  const model = await loadForTraining();
  const bias = biasOf(model);
  assert.deepEqual([model.trainMode, model.learningRate], [true, 0.125]);
  assert.equal(step(model), true);
  assert.deepEqual(valuesOf(bias), [0.5, 2, 3]);
  model.trainMode = false;
  assert.equal(step(model), true);
  assert.deepEqual(valuesOf(bias), [0.5, 2, 3]);
  assert.equal(model.runStep([]), false);
});

test('a virtual batch applies the sum of its steps', async () => {
  const model = await loadForTraining();
  assert.equal(model.setupVirtualBatch(2, 0.25, -1), true);
  step(model);
  assert.deepEqual(valuesOf(biasOf(model)), [1, 2, 3]);
  step(model);
  assert.deepEqual(valuesOf(biasOf(model)), [-1, 2, 3]);
  assert.equal(model.setupVirtualBatch('two'), false);
});

test('weights change after the predictions that were called earlier', async () => {
  const model = await load();
  const earlier = scoresOf(model);
  biasOf(model).setData(floats(0, 0, 0));
  assert.deepEqual([await earlier, await scoresOf(model)], [SCORES, [20, 10, 0]]);
  assert.equal(model.updateWeights((await load()).getWeights()), true);
  assert.deepEqual(await scoresOf(model), SCORES);
  const stranger = { ...biasOf(model), name: 'stranger', getData: () => floats(1, 2, 3) };
  const short = { ...biasOf(model), getData: () => floats(1) };
  for (const bad of [[stranger], [short], [{}], [], null]) {
    assert.equal(model.updateWeights(bad), false);
  }
});

test('exports hold what was learnt', async () => {
  const model = await loadForTraining();
  step(model);
  const path = `${getContext().filesDir}/learnt.ms`;
  assert.equal(model.exportModel(path), true);
  assert.deepEqual(await scoresOf(await ms.loadModelFromFile(path)), [5.5, 12, 3]);
  assert.equal(model.exportModel(path, ms.QuantizationType.NO_QUANT, false), true);
  assert.equal((await ms.loadTrainModelFromFile(path)).learningRate, 0.125);
  assert.equal(model.exportModel(path, ms.QuantizationType.WEIGHT_QUANT, true, ['scores']), true);
  assert.equal(model.exportModel(path, 0, true, ['stranger']), false);
  assert.equal(model.exportModel(path, 9), false);
  assert.equal(model.exportModel(`${path}/below`), false);

  assert.equal(model.exportWeightsCollaborateWithMicro(path), true);
  assert.equal(statSync(path).size, (12 + 3) * 4);
  assert.equal(model.exportWeightsCollaborateWithMicro(path, true, true), true);
  assert.equal(statSync(path).size, (12 + 3) * 2);
});

test('loss names are added to those built in', async () => {
  const model = await load({ lossName: ['mine'], optimizationLevel: ms.OptimizationLevel.O2 });
  assert.deepEqual(await scoresOf(model), SCORES);
  await assert.rejects(load({ lossName: 'mine' }), { code: 401, message: /trainCfg\.lossName/ });
});

test('an inference model ignores the settings of training', async () => {
  const model = await ms.loadModelFromFile('dense.ms');
  model.trainMode = true;
  model.learningRate = 1;
  assert.deepEqual([model.trainMode, model.learningRate], [false, 0]);
});
