// As a Worker or a process: names the drawings in both ways, reports that, and never stops.

import { isMainThread, parentPort } from 'node:worker_threads';
import { DRAWINGS } from './drawings.mjs';
import { RECOGNISERS } from './recognisers.mjs';

const ways = await Promise.all(Object.values(RECOGNISERS).map((load) => load('digits.ms')));
const nameAll = () =>
  Promise.all(ways.flatMap((recognise) => DRAWINGS.map(({ pixels }) => recognise(pixels))));

const digits = await nameAll();
if (isMainThread) setTimeout(() => process.exit(7), 5);
else parentPort.postMessage(digits);
for (;;) await nameAll();
