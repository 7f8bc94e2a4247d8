import { expect, test } from '@jest/globals';
import { BackgroundTasks } from '../../src/agent/tasks.js';

test.each(['attempt', 'guard'] as const)('%s logs a repeated error once, and again after a success', async (run) => {
  const lines: string[] = [];
  const tasks = new BackgroundTasks((line) => lines.push(line));
  for (const fails of [true, true, false, true])
    await tasks[run]('sync', () => {
      if (fails) throw new Error('disk full');
    });
  expect(lines).toEqual(['sync: disk full', 'sync: disk full']);
});
