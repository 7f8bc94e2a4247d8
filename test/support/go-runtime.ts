/** The settings of Go's runtime that test/run.ts chooses, for the programs that do not inherit its environment. */
export function goSettings(): Record<string, string> {
  const given = ['GOGC', 'GOMAXPROCS'].map((name) => [name, process.env[name]]);
  return Object.fromEntries(given.filter(([, value]) => value));
}

/** The same, as NAME=VALUE. */
export const goAssignments = (): string[] => Object.entries(goSettings()).map((pair) => pair.join('='));
