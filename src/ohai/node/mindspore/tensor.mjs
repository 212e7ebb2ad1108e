// MSTensor, in two kinds: one that has bytes of its own, and a view of a model's weight.

import { types } from 'node:util';
import { BAD_ARGUMENT, BusinessError, demand } from '../errors.mjs';
import { c } from '../native.mjs';

const BAD_DATA = 1000013;

/** The present name, type and shape of one of the C API's tensors. */
export const describe = (handle) => ({
  name: c.OH_AI_TensorGetName(handle),
  shape: c.tensor_shape(handle),
  elementNum: c.OH_AI_TensorGetElementNum(handle),
  dataSize: c.OH_AI_TensorGetDataSize(handle),
  dtype: c.OH_AI_TensorGetDataType(handle),
  format: c.OH_AI_TensorGetFormat(handle),
});

/** Throws unless `buffer` could be the data of `tensor`. */
export function checkData(tensor, buffer, caller, code = BAD_DATA) {
  const isBuffer = types.isArrayBuffer(buffer);
  const isOpen = tensor.shape.includes(-1);
  if (isBuffer && !isOpen && buffer.byteLength === tensor.dataSize) return;
  let cause = "an ArrayBuffer, such as a typed array's .buffer";
  if (isOpen) cause = 'no data until the model is resized';
  else if (isBuffer) cause = `${tensor.dataSize} bytes, and ${buffer.byteLength} were given`;
  const subject = `tensor '${tensor.name}' of shape [${tensor.shape}]`;
  throw new BusinessError(code, `${caller}: ${subject} takes ${cause}`);
}

export class Tensor {
  // Runs read the buffer in place. It is copied only if it is set while one of them needs it.
  #data;

  constructor(handle, buffer) {
    Object.assign(this, describe(handle));
    this.#data = { buffer: buffer ?? new ArrayBuffer(this.dataSize), readers: 0 };
  }

  getData() {
    return this.#data.buffer.slice(0);
  }

  setData(buffer) {
    checkData(this, buffer, 'setData');
    if (this.#data.readers > 0) this.#data = { buffer: buffer.slice(0), readers: 0 };
    else new Uint8Array(this.#data.buffer).set(new Uint8Array(buffer));
  }

  /** The data of any input. Its `buffer` keeps its values while `readers` is above 0. */
  static dataOf(input, caller) {
    demand(typeof input?.getData === 'function', BAD_ARGUMENT, `${caller}: an input is no tensor`);
    if (#data in input) return input.#data;
    const buffer = input.getData();
    return { buffer: types.isArrayBuffer(buffer) ? buffer.slice(0) : buffer, readers: 0 };
  }
}

export class Weight {
  #handle;
  #instance;

  constructor(handle, instance) {
    Object.assign(this, describe(handle));
    this.#handle = handle;
    this.#instance = instance;
  }

  getData() {
    this.#instance.finishPredictions();
    return c.tensor_bytes(this.#handle);
  }

  setData(buffer) {
    checkData(this, buffer, 'setData');
    this.#instance.finishPredictions();
    const failure = updateWeights(this.#instance.handle, [{ ...this, getData: () => buffer }]);
    demand(!failure, BAD_DATA, failure);
  }
}

/** Gives the C API's failure, if there is one. */
export function updateWeights(model, weights) {
  const created = new Map(); // Each handle, and the buffer that it borrows.
  try {
    for (const weight of weights) {
      const { buffer } = Tensor.dataOf(weight, 'updateWeights');
      demand(types.isArrayBuffer(buffer), BAD_ARGUMENT, `'${weight.name}' gives no ArrayBuffer`);
      const shape = BigInt64Array.from(weight.shape, BigInt).buffer;
      const handle = c.OH_AI_TensorCreate(String(weight.name), Number(weight.dtype), shape, buffer);
      if (!handle) return c.OHAI_LastError();
      created.set(handle, buffer);
    }
    return c.OH_AI_ModelUpdateWeights(model, [...created.keys()]);
  } finally {
    for (const handle of created.keys()) c.OH_AI_TensorDestroy(handle);
  }
}
