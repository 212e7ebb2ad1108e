import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { DRAWINGS } from './drawings.mjs';
import { RECOGNISERS } from './recognisers.mjs';

// Serve odd files beside the app's model.
const model = getContext().resourceManager.getRawFileContentSync('digits.ms');
const folder = join(getContext().tempDir, 'rawfile');
mkdirSync(join(folder, '模型'), { recursive: true });
writeFileSync(join(folder, 'digits.ms'), model);
writeFileSync(join(folder, '模型', 'chiffres é.ms'), model);
writeFileSync(join(folder, 'damaged.ms'), model.subarray(0, 1000));
writeFileSync(join(folder, '..', 'outside.ms'), model);
process.env.OHAI_RAWFILE = folder;

const FAILURES = {
  native: { missing: /cannot read/, damaged: /cannot build/, size: /not 8 by 8/ },
  ArkTS: { missing: { code: 9001005 }, damaged: { code: 1000005 }, size: { code: 1000013 } },
};

for (const [name, load] of Object.entries(RECOGNISERS)) {
  const [{ digit, pixels }] = DRAWINGS;
  const recogniseWith = async (file, image = pixels) => (await load(file))(image);

  describe(name, () => {
    test('names each drawing', async () => {
      const recognise = await load('digits.ms');
      for (const drawing of DRAWINGS) assert.equal(await recognise(drawing.pixels), drawing.digit);
    });

    test('keeps concurrent predictions apart', async () => {
      const recognise = await load('digits.ms');
      const drawings = Array(8).fill(DRAWINGS).flat();
      assert.deepEqual(
        await Promise.all(drawings.map((drawing) => recognise(drawing.pixels))),
        drawings.map((drawing) => drawing.digit),
      );
    });

    test('finds a model whose name is not ASCII', async () => {
      assert.equal(await recogniseWith('模型/chiffres é.ms'), digit);
    });

    test('rejects a missing model', () =>
      assert.rejects(recogniseWith('missing.ms'), FAILURES[name].missing));

    test('cannot leave the rawfile folder', () =>
      assert.rejects(recogniseWith('../outside.ms'), FAILURES[name].missing));

    test('rejects a damaged model', () =>
      assert.rejects(recogniseWith('damaged.ms'), FAILURES[name].damaged));

    test('rejects an image of another size', () =>
      assert.rejects(recogniseWith('digits.ms', pixels.slice(1)), FAILURES[name].size));
  });
}
