const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const LONGEST_GO_DURATION_MS = 2 ** 63 / 1e6;

/** Reads a Go duration such as `1h30m` as milliseconds. Negative durations are not accepted. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  const terms = [...text.matchAll(TERM)];
  if (text === '' || terms.map(([term]) => term).join('') !== text) return undefined;
  const ms = terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return ms < LONGEST_GO_DURATION_MS ? ms : undefined;
}

export function formatDuration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  const terms: [number, string][] = [
    [Math.floor(seconds / 3600), 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  return terms.map(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : '')).join('') || '0s';
}
