import { setFlagsFromString } from 'node:v8';
import { main } from '../cli/main.js';
import { COMMANDS } from '../commands/all.js';
import { runAsProcess } from './process.js';

// With memory to spare, V8 lets the heap grow to four times the live data, and a large fleet's lists fill that.
// With a much lower percentage, every garbage collection becomes a full one.
setFlagsFromString('--heap-growing-percent=60');
// V8's young generation would otherwise grow to 48 MB, with no gain in speed.
setFlagsFromString('--semi-space-growth-factor=1');

runAsProcess((argv, io) => main(COMMANDS, argv, io));
