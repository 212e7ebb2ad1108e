// Devices, and the C API's objects for a Context and a TrainCfg.

import { inspect, types } from 'node:util';
import { BAD_ARGUMENT, BusinessError, demand } from '../errors.mjs';
import { c } from '../native.mjs';
import { OptimizationLevel, PerformanceMode, Priority, ThreadAffinityMode } from './enums.mjs';

export const BAD_CONTEXT = 1000001;
const DEVICE_TYPES = { cpu: 0, nnrt: 60 };
const MOST_TARGETS = 3;

export const isText = (value) => typeof value === 'string' && !value.includes('\0');
const isObject = (value) => typeof value === 'object' && value !== null;
const isCount = (value) => Number.isInteger(value) && value >= 0 && value < 2 ** 31;
const isDeviceId = (value) => typeof value === 'bigint' && value === BigInt.asUintN(64, value);
const isExtension = (value) => isText(value?.name) && types.isArrayBuffer(value.value);
const isOneOf = (choices) => (value) => Object.values(choices).includes(value);
const isListOf = (suits) => (value) => Array.isArray(value) && [...value].every(suits);
const isTargetList = (value) =>
  isListOf(isOneOf(Object.keys(DEVICE_TYPES)))(value) &&
  value.length > 0 &&
  value.length <= MOST_TARGETS;

/** Gives a function that reads a field of `object`, and refuses a value that does not suit. */
function fieldsOf(object, path, code = BAD_CONTEXT) {
  demand(isObject(object ?? {}), code, `${path} must be an object`);
  return (name, fallback, suits, wanted) => {
    const value = object?.[name] ?? fallback;
    if (suits(value)) return value;
    const shown = inspect(value, { breakLength: Infinity, compact: true });
    throw new BusinessError(code, `${path}.${name} is ${shown}, and must be ${wanted}`);
  };
}

export function getAllNNRTDeviceDescriptions() {
  const count = new BigUint64Array(1);
  const list = c.OH_AI_GetAllNNRTDeviceDescs(count.buffer);
  const devices = Array.from({ length: Number(count[0]) }, (_, i) => {
    const entry = c.OH_AI_GetElementOfNNRTDeviceDescs(list, i);
    const id = c.OH_AI_GetDeviceIdFromNNRTDeviceDesc(entry);
    const type = c.OH_AI_GetTypeFromNNRTDeviceDesc(entry);
    const name = c.OH_AI_GetNameFromNNRTDeviceDesc(entry);
    return { deviceID: () => id, deviceType: () => type, deviceName: () => name };
  });
  if (list) c.OH_AI_DestroyAllNNRTDeviceDescs(list);
  return devices;
}

/** Whether a valid context lists only a device that is not there. */
export function lacksDevice(context) {
  if (context?.target?.includes('cpu') ?? true) return false;
  const id = context.nnrt?.deviceID;
  return !getAllNNRTDeviceDescriptions().some((device) => !id || device.deviceID() === id);
}

export function fillContext(handle, context) {
  const field = fieldsOf(context, 'context');
  for (const target of field('target', ['cpu'], isTargetList, "one to three of 'cpu' and 'nnrt'")) {
    const device = c.OH_AI_DeviceInfoCreate(DEVICE_TYPES[target]);
    c.OH_AI_ContextAddDeviceInfo(handle, device);
    if (target === 'nnrt') fillNnrt(device, context.nnrt);
    else c.OH_AI_DeviceInfoSetEnableFP16(device, context?.cpu?.precisionMode === 'preferred_fp16');
  }
  fillThreads(handle, context?.cpu);
}

function fillThreads(handle, cpu) {
  const field = fieldsOf(cpu, 'context.cpu');
  const threads = field('threadNum', 2, isCount, 'a whole number that is not negative');
  const mode = field('threadAffinityMode', 0, isOneOf(ThreadAffinityMode), 'a ThreadAffinityMode');
  const cores = field('threadAffinityCoreList', [], isListOf(isCount), "a list of cores' numbers");
  c.OH_AI_ContextSetThreadNum(handle, threads);
  c.OH_AI_ContextSetThreadAffinityMode(handle, mode);
  if (cores.length) c.OH_AI_ContextSetThreadAffinityCoreList(handle, Int32Array.from(cores).buffer);
}

function fillNnrt(device, nnrt) {
  const field = fieldsOf(nnrt, 'context.nnrt');
  const mode = field('performanceMode', 0, isOneOf(PerformanceMode), 'a PerformanceMode');
  c.OH_AI_DeviceInfoSetPerformanceMode(device, mode);
  c.OH_AI_DeviceInfoSetPriority(device, field('priority', 0, isOneOf(Priority), 'a Priority'));
  c.OH_AI_DeviceInfoSetDeviceId(device, field('deviceID', 0n, isDeviceId, "a device's bigint"));
  const wanted = 'a list of { name: string, value: ArrayBuffer }';
  for (const { name, value } of field('extensions', [], isListOf(isExtension), wanted)) {
    const failure = c.OH_AI_DeviceInfoAddExtension(device, name, value);
    demand(!failure, BAD_CONTEXT, failure);
  }
}

export function fillTrainCfg(handle, trainCfg) {
  const field = fieldsOf(trainCfg, 'trainCfg', BAD_ARGUMENT);
  const level = field('optimizationLevel', 0, isOneOf(OptimizationLevel), 'an OptimizationLevel');
  c.OH_AI_TrainCfgSetOptimizationLevel(handle, level);
  c.add_loss_names(handle, field('lossName', [], isListOf(isText), 'a list of strings'));
}
