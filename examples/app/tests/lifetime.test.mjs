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
  async function growth() {
    const before = process.memoryUsage.rss();
    for (let i = 0; i < 10_000; i++) {
      await recognise(DRAWINGS[0].pixels);
      if (i % 500 === 0) collectGarbage();
    }
    return process.memoryUsage.rss() - before;
  }
  // Node's compiler takes megabytes in an early round. A leak would show in every one.
  const rounds = [];
  while (rounds.length < 5) {
    rounds.push(await growth());
    if (rounds.at(-1) < 1_000_000) return;
  }
  assert.fail(`the rounds grew by ${rounds.join(', ')} bytes`);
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
