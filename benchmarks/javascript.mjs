// What a prediction costs from JavaScript, beside the same call made directly to the C API.
//
//   node --import "$(ohai-config --node-hook)" benchmarks/javascript.mjs MODEL.ms...
//
// Prints a line of JSON for each model, in microseconds: the direct call, what `predict` adds to
// it, and what that adds with setData and getData.

import { mindSporeLite } from '@kit.MindSporeLiteKit';

// From the ohai that the hook belongs to, which need not be this checkout's.
const besideKit = (path) => import(new URL(path, import.meta.resolve('@kit.MindSporeLiteKit')));
const { Instance } = await besideKit('instance.mjs');
const { fillContext, readContext } = await besideKit('settings.mjs');
const { c } = await besideKit('../native.mjs');

const CONTEXT = { cpu: { threadNum: 1 } };
const ROUNDS = 100;
const TURN_MS = 10;

/** OH_AI_ModelPredict on this thread, with inputs that are filled already. */
function directRun(path, inputs) {
  const instance = new Instance();
  const context = c.create_context();
  fillContext(context, readContext(CONTEXT));
  c.OH_AI_ModelBuildFromFile(instance.handle, path, context);
  instance.refresh();
  instance.lend(instance.accept(inputs));
  return () => c.predict(instance.handle);
}

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/** The median call, in microseconds, after one that warms the caches. */
async function takeTurn(run) {
  await run();
  const samples = [];
  for (const end = performance.now() + TURN_MS; performance.now() < end; ) {
    const start = performance.now();
    const pending = run();
    if (pending) await pending;
    samples.push(1000 * (performance.now() - start));
  }
  return median(samples);
}

for (const path of process.argv.slice(2)) {
  const model = await mindSporeLite.loadModelFromFile(path, CONTEXT);
  const inputs = model.getInputs();
  const buffers = inputs.map((input) => input.getData());
  const setData = () => {
    for (const [i, input] of inputs.entries()) input.setData(buffers[i]);
  };
  setData();
  const runs = [
    directRun(path, inputs),
    () => model.predict(inputs),
    async () => {
      setData();
      for (const output of await model.predict(inputs)) output.getData();
    },
  ];
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const turns = [];
    for (const run of runs) turns.push(await takeTurn(run));
    rounds.push(turns);
  }
  const direct = median(rounds.map(([first]) => first));
  const extra = (i) => median(rounds.map((turns) => turns[i] - turns[0]));
  console.log(JSON.stringify({ path, direct, predict: extra(1), withData: extra(2) }));
}
