// Shared by the tests of mindSporeLite, which run among the models of tests/helpers/c_models.py.

import { readFileSync } from 'node:fs';

export const floats = (...values) => Float32Array.from(values).buffer;
export const valuesOf = (tensor) => [...new Float32Array(tensor.getData())];
export const contentOf = (path) => new Uint8Array(readFileSync(path)).buffer;

/** The model's inputs, with these buffers. */
export function filled(model, ...buffers) {
  const inputs = model.getInputs();
  for (const [i, buffer] of buffers.entries()) inputs[i].setData(buffer);
  return inputs;
}

/** For dense.ms and trainable.ms. */
export const FEATURES = floats(1, 2, 3, 4);
export const SCORES = [21, 12, 3];

export async function scoresOf(model) {
  return valuesOf((await model.predict(filled(model, FEATURES)))[0]);
}
