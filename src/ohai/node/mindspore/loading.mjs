// The six functions that load a model.

import { closeSync, existsSync, fstatSync, openSync, readFile } from 'node:fs';
import { resolve } from 'node:path';
import { promisify, types } from 'node:util';
import { BusinessError, demand } from '../errors.mjs';
import { c, offThread } from '../native.mjs';
import { Instance } from './instance.mjs';
import { deliver, Model } from './model.mjs';
import {
  BAD_CONTEXT,
  fillContext,
  fillTrainCfg,
  isText,
  lacksDevice,
  readContext,
  readTrainCfg,
} from './settings.mjs';

// Each loader's codes: for a source of the wrong type, for an absent or empty one, and for a build.
const FILE = { type: 1000003, absent: 1000000, build: 1000002 };
const BUFFER = { type: 1000003, absent: 1000004, build: 1000005 };
const FD = { type: 1000007, absent: 1000007, build: 1000007 };
const TRAIN_FILE = { type: 1000008, absent: 1000008, build: 1000009 };
const TRAIN_BUFFER = { type: 1000010, absent: 1000010, build: 1000011 };
const TRAIN_FD = { type: 1000012, absent: 1000012, build: 1000012 };

// These three take hold of the source before they return, so that the caller may then drop it.

function takePath(path, codes) {
  demand(isText(path ?? ''), codes.type, "the model's path must be a string without a NUL");
  demand(path, codes.absent, "the model's path is empty");
  return resolve(path);
}

function takeBuffer(buffer, codes) {
  const wanted = "the model must be an ArrayBuffer, such as a typed array's .buffer";
  demand(types.isArrayBuffer(buffer), codes.type, wanted);
  demand(buffer.byteLength > 0, codes.absent, "the model's buffer is empty");
  return buffer.slice(0);
}

async function takeFd(fd, codes) {
  let own;
  try {
    if (!fstatSync(fd).isFile()) throw new Error('it is not that of a file');
    own = openSync(`/proc/self/fd/${fd}`); // Starts at byte 0, and leaves `fd` where it is.
    const { buffer, byteOffset, length } = await promisify(readFile)(own);
    return length === buffer.byteLength ? buffer : buffer.slice(byteOffset, byteOffset + length);
  } catch (error) {
    throw new BusinessError(codes.absent, `cannot read the descriptor ${fd}: ${error.message}`);
  } finally {
    if (own !== undefined) closeSync(own);
  }
}

/** `training` is undefined for inference. */
async function load(take, codes, given, appContext, training) {
  const context = readContext(appContext);
  const trainCfg = training && readTrainCfg(training.trainCfg);
  const source = await take(given, codes);
  // The process's first call starts Python, which is too slow for the JavaScript thread.
  const contextHandle = await offThread(c.create_context);
  demand(typeof contextHandle === 'bigint', codes.build, contextHandle);
  const configHandle = training && c.OH_AI_TrainCfgCreate();
  try {
    fillContext(contextHandle, context);
    if (training) fillTrainCfg(configHandle, trainCfg);
    const isPath = typeof source === 'string';
    const build = c[`OH_AI_${training ? 'Train' : ''}ModelBuild${isPath ? 'FromFile' : ''}`];
    const instance = new Instance();
    const failure = await offThread(build, instance.handle, source, contextHandle, configHandle);
    if (failure) {
      demand(!isPath || existsSync(source), codes.absent, failure);
      throw new BusinessError(lacksDevice(context) ? BAD_CONTEXT : codes.build, failure);
    }
    instance.refresh();
    return new Model(instance, Boolean(training));
  } catch (error) {
    // After a build the NDK has the model own it, and strict mode would blame the app for this.
    if (training) c.OH_AI_TrainCfgDestroy(configHandle);
    throw error;
  } finally {
    c.OH_AI_ContextDestroy(contextHandle);
  }
}

function forInference(take, codes) {
  return (model, context, callback) =>
    typeof context === 'function'
      ? deliver(load(take, codes, model), context)
      : deliver(load(take, codes, model, context), callback);
}

function forTraining(take, codes) {
  return (model, trainCfg, context) => load(take, codes, model, context, { trainCfg });
}

export const loaders = {
  loadModelFromFile: forInference(takePath, FILE),
  loadModelFromBuffer: forInference(takeBuffer, BUFFER),
  loadModelFromFd: forInference(takeFd, FD),
  loadTrainModelFromFile: forTraining(takePath, TRAIN_FILE),
  loadTrainModelFromBuffer: forTraining(takeBuffer, TRAIN_BUFFER),
  loadTrainModelFromFd: forTraining(takeFd, TRAIN_FD),
};
