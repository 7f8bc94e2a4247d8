const shown = (value: number) => (Number.isInteger(value) ? `${value}` : value.toFixed(value < 10 ? 2 : 1));

export function note(what: string, value: number | string): void {
  console.log(`  ${what.padEnd(48)} ${typeof value === 'number' ? shown(value).padStart(8) : value}`);
}

/** A missed target makes the exit code 1. */
function judge(what: string, value: number, target: string, holds: boolean): void {
  note(what, `${shown(value).padStart(8)}   ${target.padEnd(18)} ${holds ? 'ok' : 'MISSED'}`);
  if (!holds) process.exitCode = 1;
}

export function miss(what: string, detail: string): void {
  note(what, `MISSED\n${detail}`);
  process.exitCode = 1;
}

export const atMost = (what: string, value: number, limit: number) =>
  judge(what, value, `at most ${shown(limit)}`, value <= limit);

export const atLeast = (what: string, value: number, limit: number) =>
  judge(what, value, `at least ${shown(limit)}`, value >= limit);
