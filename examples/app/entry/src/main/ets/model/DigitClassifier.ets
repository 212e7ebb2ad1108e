import { BusinessError } from '@kit.BasicServicesKit';
import { resourceManager } from '@kit.LocalizationKit';
import { mindSporeLite } from '@kit.MindSporeLiteKit';
import { hilog } from '@kit.PerformanceAnalysisKit';
import { bestGuess, Guess } from './Scores';

const DOMAIN = 0x0d16;

export class DigitClassifier {
  private readonly model: mindSporeLite.Model;

  private constructor(model: mindSporeLite.Model) {
    this.model = model;
  }

  static async load(
    resources: resourceManager.ResourceManager,
    name: string,
  ): Promise<DigitClassifier> {
    try {
      const file = await resources.getRawFileContent(name);
      const context: mindSporeLite.Context = { target: ['cpu'], cpu: { threadNum: 1 } };
      return new DigitClassifier(await mindSporeLite.loadModelFromBuffer(file.buffer, context));
    } catch (error) {
      const failure = error as BusinessError;
      hilog.error(DOMAIN, 'digits', 'cannot load %{public}s: %{public}d', name, failure.code);
      throw failure;
    }
  }

  /** `pixels` are 8 rows of 8, from 0 to 1. */
  async classify(pixels: Float32Array): Promise<Guess> {
    const inputs = this.model.getInputs();
    inputs[0].setData(pixels.buffer);
    const outputs = await this.model.predict(inputs);
    return bestGuess(new Float32Array(outputs[0].getData()));
  }
}
