import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import extensions, { notify, starts } from 'libextensions.so';

/** Writes the files, and imports the first. */
function importFiles(files) {
  const paths = Object.entries(files).map(([name, text]) => {
    const path = join(getContext().tempDir, '应用 #1', name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    return path;
  });
  return import(pathToFileURL(paths[0]));
}

test('a native module starts once, and is imported whole or by name', () => {
  assert.equal(extensions.notify, notify);
  assert.equal(starts, 1);
});

test("OpenHarmony's additions to Node-API work", async () => {
  const { name, callback } = await new Promise((done) => {
    const given = notify('job', () => done(given));
  });
  assert.deepEqual([name, typeof callback], ['job', 'function']);
});

test('what cannot be imported is explained', async () => {
  await assert.rejects(import('libmissing.so'), /libmissing\.so in a folder of OHAI_NATIVE_LIBS/);
  await assert.rejects(import('libdamaged.so'), /libdamaged\.so: /);
  await assert.rejects(import('@kit.ArkUI'), /ohai has no '@kit\.ArkUI'/);
  await assert.rejects(importFiles({ 'Page.ets': '\nstruct Page {}' }), /Page\.ets:2:/);
});

test('canIUse knows which kits there are', async () => {
  const { answers } = await importFiles({
    'Guard.ets': `export const answers: boolean[] = [
      canIUse('SystemCapability.AI.MindSporeLite'), canIUse('SystemCapability.ArkUI.ArkUI.Full')]`,
  });
  assert.deepEqual(answers, [true, false]);
});

test('ArkTS files import each other, and types, as on a phone', async () => {
  const { answer } = await importFiles({
    'Main.ets': `\uFEFFimport { common } from '@kit.AbilityKit'\r
      import { starts } from 'libextensions.so'
      import { Colour, Shape } from './shapes'
      import { Maths } from './util.v2/Maths'
      class Box implements Shape {
        context?: common.Context
        constructor(public colour: Colour) {}
      }
      export const answer = [{ ...new Box(Colour.Blue) }, Maths.twice(starts)]`,
    'shapes/Index.ets': 'export enum Colour { Red, Blue }; export interface Shape {}',
    'util.v2/Maths.ts': 'export namespace Maths { export const twice = (x: number) => 2 * x }',
  });
  assert.deepEqual(answer, [{ colour: 1 }, 2]);
});
