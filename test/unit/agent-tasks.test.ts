import { expect, test } from '@jest/globals';
import { BackgroundTasks } from '../../src/agent/tasks.js';

test.each(['attempt', 'guard'] as const)('%s logs a repeated error once an hour', async (run) => {
  const loggedAt: number[] = [];
  let minute = 0;
  const tasks = new BackgroundTasks(
    () => loggedAt.push(minute),
    () => minute * 60_000,
  );
  for (minute of [0, 30, 59, 60, 90])
    await tasks[run]('sync', () => {
      throw new Error('disk full');
    });
  expect(loggedAt).toEqual([0, 60]);
});
