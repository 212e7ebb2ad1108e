import type { resourceManager } from '@kit.LocalizationKit';

/** Names the digit in 8 rows of 8 pixels, from 0 to 1, with the model in the rawfile `model`. */
export const classify: (
  resources: resourceManager.ResourceManager,
  model: string,
  pixels: ArrayBuffer,
) => Promise<number>;
