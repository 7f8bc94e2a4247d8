const UNIT_SECONDS: Record<string, number> = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };
const DURATION_PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** A Go duration in seconds, or undefined if Go would refuse it. */
export function parseDuration(text: string): number | undefined {
  const magnitude = text.replace(/^[-+]/, '');
  if (magnitude === '0') return 0;
  if (magnitude === '' || magnitude.replace(DURATION_PART, '') !== '') return undefined;
  const parts = [...magnitude.matchAll(DURATION_PART)].map(([, amount, unit]) => Number(amount) * UNIT_SECONDS[unit!]!);
  return parts.reduce((sum, part) => sum + part) * (text.startsWith('-') ? -1 : 1);
}

export interface Flag<T> {
  initial: T;
  /** Undefined refuses the text. */
  parse(text: string, previous: T): T | undefined;
}

export const text = (initial = ''): Flag<string> => ({ initial, parse: (value) => value });

export const integer = (initial = 0): Flag<number> => ({
  initial,
  parse: (value) => (/^[-+]?\d+$/.test(value) ? Number(value) : undefined),
});

export const seconds = (initial = 0): Flag<number> => ({ initial, parse: parseDuration });

export const list = (): Flag<string[]> => ({
  initial: [],
  parse: (value, previous) => [...previous, ...(value ? value.split(',') : [])],
});

export const toggle = (initial = false): Flag<boolean> => ({
  initial,
  parse: (value) =>
    /^(1|t|T|true|True|TRUE)$/.test(value) ? true : /^(0|f|F|false|False|FALSE)$/.test(value) ? false : undefined,
});

export const COMMON_FLAGS = {
  help: toggle(),
  version: toggle(),
  kubeconfig: text(),
  v: integer(),
  vmodule: text(),
  'log-flush-frequency': seconds(5),
};

export type Values<Flags> = { [Name in keyof Flags]: Flags[Name] extends Flag<infer T> ? T : never };

/** Reads arguments as Go's pflag does, which node:util cannot: `--toggle=false` is one difference. */
export function parseFlags<Flags extends Record<string, Flag<unknown>>>(flags: Flags, argv: string[]): Values<Flags> {
  const values = Object.fromEntries(Object.entries(flags).map(([name, flag]) => [name, flag.initial]));
  const rest = [...argv];
  while (rest.length > 0) {
    const argument = rest
      .shift()!
      .replace(/^-h$/, '--help')
      .replace(/^-v=?(?=.)/, '--v=')
      .replace(/^-v$/, '--v');
    const [, spelling, inline] = /^--([^=]+)(?:=(.*))?$/s.exec(argument) ?? [];
    if (spelling === undefined) throw new Error(`unexpected argument: ${argument}`);
    if (!Object.hasOwn(flags, spelling)) throw new Error(`unknown flag: --${spelling}`);
    const flag = flags[spelling]!;
    const given = inline ?? (typeof flag.initial === 'boolean' ? 'true' : rest.shift());
    if (given === undefined) throw new Error(`--${spelling} needs a value`);
    values[spelling] = flag.parse(given, values[spelling]);
    if (values[spelling] === undefined) throw new Error(`invalid value "${given}" for --${spelling}`);
  }
  return values as Values<Flags>;
}

export const usage = (flags: object) =>
  Object.keys(flags)
    .map((name) => `  --${name}`)
    .join('\n');
