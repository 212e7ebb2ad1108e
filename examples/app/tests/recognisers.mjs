// The app's two ways to name a digit, behind one signature.

import entry from 'libentry.so';
import { DigitClassifier } from '../entry/src/main/ets/model/DigitClassifier.ets';

export const RECOGNISERS = {
  async native(model) {
    return (pixels) => entry.classify(getContext().resourceManager, model, pixels.buffer);
  },
  async ArkTS(model) {
    const classifier = await DigitClassifier.load(getContext().resourceManager, model);
    return async (pixels) => (await classifier.classify(pixels)).digit;
  },
};
