// Model, as an app sees it.

import { BAD_ARGUMENT, demand } from '../errors.mjs';
import { c } from '../native.mjs';
import { QuantizationType } from './enums.mjs';
import { isText } from './settings.mjs';
import { Tensor, updateWeights, Weight } from './tensor.mjs';

/** In int64s, of an OH_AI_ShapeInfo: a rank, and room for 32 dimensions. */
const SHAPE_INFO_LENGTH = 33;

/** This module's callbacks take only a result, so a failure is left as an unhandled rejection. */
export function deliver(promise, callback) {
  if (typeof callback !== 'function') return promise;
  promise.then(callback);
}

function packShapes(shapes) {
  const packed = new BigInt64Array(shapes.length * SHAPE_INFO_LENGTH);
  for (const [i, shape] of shapes.entries()) {
    const isShape = Array.isArray(shape) && shape.every(Number.isSafeInteger);
    demand(isShape, BAD_ARGUMENT, `shape ${i} is not a list of whole numbers`);
    const info = [shape.length, ...shape].slice(0, SHAPE_INFO_LENGTH);
    packed.set(info.map(BigInt), i * SHAPE_INFO_LENGTH);
  }
  return packed.buffer;
}

function checkExport(path, names) {
  demand(isText(path), BAD_ARGUMENT, 'the path must be a string without a NUL');
  const areNames = Array.isArray(names) && names.every(isText);
  demand(areNames, BAD_ARGUMENT, "the tensors' names must be a list of strings");
}

export class Model {
  #instance;
  #isForTraining;

  constructor(instance, isForTraining) {
    this.#instance = instance;
    this.#isForTraining = isForTraining;
  }

  getInputs() {
    return this.#instance.inputHandles.map((handle) => new Tensor(handle));
  }

  predict(inputs, callback) {
    return deliver(this.#instance.predict(inputs), callback);
  }

  resize(inputs, dims) {
    return this.#attempt('resize', (model) => {
      const handles = this.#instance.inputHandles;
      const areListed = inputs?.length === handles.length && Array.isArray(dims);
      demand(areListed, BAD_ARGUMENT, `it takes all ${handles.length} inputs, and their shapes`);
      const failure = c.OH_AI_ModelResize(model, handles, packShapes(dims));
      this.#instance.refresh();
      return failure;
    });
  }

  runStep(inputs) {
    return this.#attempt('runStep', (model) => {
      const data = this.#instance.accept(inputs, 'runStep');
      return this.#instance.lend(data) ?? c.OH_AI_RunStep(model);
    });
  }

  getWeights() {
    const handles = c.OH_AI_ModelGetWeights(this.#idle());
    return handles.map((handle) => new Weight(handle, this.#instance));
  }

  updateWeights(weights) {
    return this.#attempt('updateWeights', (model) => updateWeights(model, weights));
  }

  setupVirtualBatch(multiplier, lr = -1, momentum = -1) {
    return this.#attempt('setupVirtualBatch', (model) => {
      const areNumbers = multiplier === (multiplier | 0) && [lr, momentum].every(Number.isFinite);
      demand(areNumbers, BAD_ARGUMENT, 'it takes a whole number, and then two numbers');
      return c.OH_AI_ModelSetupVirtualBatch(model, multiplier, lr, momentum);
    });
  }

  exportModel(path, quantization = QuantizationType.NO_QUANT, inferenceOnly = true, outputs = []) {
    return this.#attempt('exportModel', (model) => {
      checkExport(path, outputs);
      const isKnown = Object.values(QuantizationType).includes(quantization);
      demand(isKnown, BAD_ARGUMENT, `${quantization} is no QuantizationType`);
      return c.OH_AI_ExportModel(model, path, quantization, Boolean(inferenceOnly), outputs);
    });
  }

  exportWeightsCollaborateWithMicro(path, isInference = true, fp16 = false, changeable = []) {
    return this.#attempt('exportWeightsCollaborateWithMicro', (model) => {
      checkExport(path, changeable);
      const flags = [isInference, fp16].map(Boolean);
      return c.OH_AI_ExportWeightsCollaborateWithMicro(model, path, ...flags, changeable);
    });
  }

  get learningRate() {
    return c.OH_AI_ModelGetLearningRate(this.#idle());
  }

  set learningRate(rate) {
    demand(typeof rate === 'number', BAD_ARGUMENT, 'learningRate must be a number');
    this.#setForTraining(c.OH_AI_ModelSetLearningRate, rate);
  }

  get trainMode() {
    return c.OH_AI_ModelGetTrainMode(this.#idle());
  }

  set trainMode(isOn) {
    this.#setForTraining(c.OH_AI_ModelSetTrainMode, Boolean(isOn));
  }

  /** The C API's model, once every earlier prediction has run. */
  #idle() {
    this.#instance.finishPredictions();
    return this.#instance.handle;
  }

  #setForTraining(setter, value) {
    const failure = this.#isForTraining && setter(this.#idle(), value);
    demand(!failure, BAD_ARGUMENT, failure);
  }

  /** Whether `change` succeeds. The C API prints the cause of its failures, and this of the rest. */
  #attempt(name, change) {
    try {
      return !change(this.#idle());
    } catch (error) {
      const line = error.message.startsWith(name) ? error.message : `${name}: ${error.message}`;
      if (process.env.OHAI_LOG?.toLowerCase() !== 'off') console.error(`ohai: ${line}`);
      return false;
    }
  }
}
