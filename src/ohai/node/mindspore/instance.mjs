// One model of the C API, and the queue of its predictions.
//
// One prediction at a time is on Node's thread pool. So they run in the order of their calls, and
// a long queue holds up neither other work nor the end of the process.

import { BAD_ARGUMENT, BusinessError, demand } from '../errors.mjs';
import { c } from '../native.mjs';
import { checkData, describe, Tensor } from './tensor.mjs';

/** OpenHarmony has no code for it, so this is the C API's OH_AI_STATUS_LITE_ERROR. */
const RUN_FAILED = -1;

export class Instance {
  handle = c.OH_AI_ModelCreate();
  #owner = c.own(this.handle);
  #queue = [];

  /** After a build or a resize. */
  refresh() {
    this.inputHandles = c.OH_AI_ModelGetInputs(this.handle);
    this.inputFacts = this.inputHandles.map(describe);
    c.weigh(this.#owner);
  }

  /** The data of `inputs`, which must be what the model now takes. */
  accept(inputs, caller) {
    const count = this.inputFacts.length;
    if (!Array.isArray(inputs) || inputs.length !== count) {
      const given = Array.isArray(inputs) ? inputs.length : 'no list';
      const message = `${caller}: the model takes a list of ${count} inputs, and got ${given}`;
      throw new BusinessError(BAD_ARGUMENT, message);
    }
    return this.inputFacts.map((facts, i) => {
      const data = Tensor.dataOf(inputs[i], caller);
      checkData(facts, data.buffer, caller, BAD_ARGUMENT);
      return data;
    });
  }

  /** Makes the next run read `data`, and keeps that alive. Gives the failure, if there is one. */
  lend(data) {
    this.lent = data;
    return this.inputHandles.map((handle, i) => c.lend_bytes(handle, data[i].buffer)).find(Boolean);
  }

  predict(inputs) {
    return new Promise((resolve, reject) => {
      const data = this.accept(inputs, 'predict');
      for (const item of data) item.readers++;
      if (this.#queue.push({ data, resolve, reject }) === 1) this.#startFirst();
    });
  }

  /** Blocks until the queue is empty, so that a change to the model comes after earlier calls. */
  finishPredictions() {
    while (this.#queue.length) this.#settleFirst(c.wait(this.#queue[0].ticket));
  }

  #startFirst() {
    const [prediction] = this.#queue;
    const refusal = this.lend(prediction.data);
    if (refusal) return this.#settleFirst(refusal);
    prediction.ticket = c.predict.start((failure) => {
      if (prediction === this.#queue[0]) this.#settleFirst(failure);
    }, this.handle);
  }

  #settleFirst(failure) {
    const { data, resolve, reject } = this.#queue.shift();
    for (const item of data) item.readers--;
    try {
      demand(!failure, RUN_FAILED, failure);
      const outputs = c.OH_AI_ModelGetOutputs(this.handle);
      resolve(outputs.map((handle) => new Tensor(handle, c.tensor_bytes(handle))));
    } catch (error) {
      reject(error);
    }
    if (this.#queue.length) this.#startFirst();
  }
}
