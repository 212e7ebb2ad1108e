// @ohos.ai.mindSporeLite

import * as enums from './enums.mjs';
import { loaders } from './loading.mjs';
import { getAllNNRTDeviceDescriptions } from './settings.mjs';

export const mindSporeLite = { ...loaders, getAllNNRTDeviceDescriptions, ...enums };
export default mindSporeLite;
