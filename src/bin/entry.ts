import { setFlagsFromString } from 'node:v8';
import { main } from '../cli/main.js';
import { COMMANDS } from '../commands/all.js';
import { runAsProcess } from './process.js';

// On a machine with memory to spare, V8 lets the heap reach four times what is live, and a fleet's lists fill that.
// With much less room than this, every collection becomes a full one.
setFlagsFromString('--heap-growing-percent=60');
// The young generation would grow to 48 MB, and save no time by it.
setFlagsFromString('--semi-space-growth-factor=1');

runAsProcess((argv, io) => main(COMMANDS, argv, io));
