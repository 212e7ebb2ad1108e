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

/** Checks a Context, and copies it with its defaults, so that the app may then change its own. */
export function readContext(context) {
  const field = fieldsOf(context, 'context');
  const targets = [...field('target', ['cpu'], isTargetList, "one to three of 'cpu' and 'nnrt'")];
  const nnrt = targets.includes('nnrt') ? readNnrt(context.nnrt) : undefined;
  return { targets, nnrt, cpu: readCpu(context?.cpu) };
}

function readCpu(cpu) {
  const field = fieldsOf(cpu, 'context.cpu');
  const cores = field('threadAffinityCoreList', [], isListOf(isCount), "a list of cores' numbers");
  return {
    threads: field('threadNum', 2, isCount, 'a whole number that is not negative'),
    mode: field('threadAffinityMode', 0, isOneOf(ThreadAffinityMode), 'a ThreadAffinityMode'),
    cores: Int32Array.from(cores),
    prefersFp16: cpu?.precisionMode === 'preferred_fp16',
  };
}

function readNnrt(nnrt) {
  const field = fieldsOf(nnrt, 'context.nnrt');
  const wanted = 'a list of { name: string, value: ArrayBuffer }';
  const extensions = field('extensions', [], isListOf(isExtension), wanted);
  return {
    id: field('deviceID', 0n, isDeviceId, "a device's bigint"),
    mode: field('performanceMode', 0, isOneOf(PerformanceMode), 'a PerformanceMode'),
    priority: field('priority', 0, isOneOf(Priority), 'a Priority'),
    extensions: extensions.map(({ name, value }) => [name, value.slice(0)]),
  };
}

/** As readContext. */
export function readTrainCfg(trainCfg) {
  const field = fieldsOf(trainCfg, 'trainCfg', BAD_ARGUMENT);
  return {
    level: field('optimizationLevel', 0, isOneOf(OptimizationLevel), 'an OptimizationLevel'),
    lossNames: [...field('lossName', [], isListOf(isText), 'a list of strings')],
  };
}

// The rest take what those two give.

/** Whether a context lists only a device that is not there. */
export function lacksDevice({ targets, nnrt }) {
  if (targets.includes('cpu')) return false;
  const isWanted = (device) => !nnrt.id || device.deviceID() === nnrt.id;
  return !getAllNNRTDeviceDescriptions().some(isWanted);
}

export function fillContext(handle, { targets, nnrt, cpu }) {
  for (const target of targets) {
    const device = c.OH_AI_DeviceInfoCreate(DEVICE_TYPES[target]);
    c.OH_AI_ContextAddDeviceInfo(handle, device);
    if (target === 'nnrt') fillNnrt(device, nnrt);
    else c.OH_AI_DeviceInfoSetEnableFP16(device, cpu.prefersFp16);
  }
  c.OH_AI_ContextSetThreadNum(handle, cpu.threads);
  c.OH_AI_ContextSetThreadAffinityMode(handle, cpu.mode);
  if (cpu.cores.length) c.OH_AI_ContextSetThreadAffinityCoreList(handle, cpu.cores.buffer);
}

function fillNnrt(device, { id, mode, priority, extensions }) {
  c.OH_AI_DeviceInfoSetPerformanceMode(device, mode);
  c.OH_AI_DeviceInfoSetPriority(device, priority);
  c.OH_AI_DeviceInfoSetDeviceId(device, id);
  for (const [name, value] of extensions) {
    const failure = c.OH_AI_DeviceInfoAddExtension(device, name, value);
    demand(!failure, BAD_CONTEXT, failure);
  }
}

export function fillTrainCfg(handle, { level, lossNames }) {
  c.OH_AI_TrainCfgSetOptimizationLevel(handle, level);
  c.add_loss_names(handle, lossNames);
}
