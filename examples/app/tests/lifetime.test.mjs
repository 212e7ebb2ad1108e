import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Worker } from 'node:worker_threads';
import { DRAWINGS } from './drawings.mjs';
import { RECOGNISERS } from './recognisers.mjs';

const BUSY = new URL('./busy.mjs', import.meta.url);

test('10,000 predictions take no more memory', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const recognise = await RECOGNISERS.ArkTS('digits.ms');
  async function memoryAfter(count) {
    for (let i = 0; i < count; i++) {
      await recognise(DRAWINGS[0].pixels);
      if (i % 500 === 0) collectGarbage();
    }
    return process.memoryUsage.rss();
  }
  const warm = await memoryAfter(5_000);
  const growth = (await memoryAfter(10_000)) - warm;
  assert.ok(growth < 2_000_000, `grew by ${growth} bytes`);
});

test('Workers predict side by side, and may be ended during a run', async () => {
  const digits = DRAWINGS.map(({ digit }) => digit);
  const workers = [new Worker(BUSY), new Worker(BUSY)];
  try {
    for (const [answer] of await Promise.all(workers.map((worker) => once(worker, 'message')))) {
      assert.deepEqual(answer, [...digits, ...digits]);
    }
  } finally {
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
  const recognise = await RECOGNISERS.native('digits.ms');
  assert.equal(await recognise(DRAWINGS[0].pixels), digits[0]);
});

test('the process may exit during a run', () => {
  const options = { encoding: 'utf8', timeout: 120_000 };
  const child = spawnSync(process.execPath, [...process.execArgv, fileURLToPath(BUSY)], options);
  assert.equal(child.status, 7, child.stderr);
});
