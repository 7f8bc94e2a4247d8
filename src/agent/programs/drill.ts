// Runs a drill's trials: drill.mjs FOLDER SCRATCH STEP [ARGUMENT]. drill.sh owns the cut, which ends even if this
// fails.
import { setTimeout as sleep } from 'node:timers/promises';
import { runStep } from '../drill/steps.js';
import { run } from '../system.js';

const [folder = '', scratch = '', ...step] = process.argv.slice(2);
try {
  const lines = await runStep({ root: '/', scratch, run, sleep }, folder, step, process.env);
  for (const line of lines) console.log(line);
} catch (error) {
  // Left to Node.js, the message would come after the whole bundle, which is one line.
  console.error(String(error));
  process.exitCode = 1;
}
