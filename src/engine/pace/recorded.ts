import * as v from 'valibot';
import { filterEntries } from '../../collections.js';
import { Arguments } from '../../flags/arguments.js';
import type { Values } from '../../flags/flag.js';
import type { Change } from '../../results.js';
import { shortList } from '../../text.js';
import { RECORDED_FLAGS } from './flags.js';
import { Schedule } from './schedule.js';

const texts = v.record(v.string(), v.array(v.string()));

/** The recorded pace. Values are stored as they were typed, by flag name, and windows also by pool. */
export const paceSchema = v.object({ flags: texts, poolWindows: texts });

export type Pace = v.InferOutput<typeof paceSchema>;
export type PaceFlags = Pace['flags'];

/** A run's effective pace, parsed. */
export type Paced = Omit<Values<typeof RECORDED_FLAGS>, 'windows'> & { schedule?: Schedule };

export const NO_PACE: Pace = { flags: {}, poolWindows: {} };

const { windows: WINDOW, jobTimeoutMs: TIMEOUT } = RECORDED_FLAGS;
// These values bypass a safeguard for one run, so they are not recorded.
const FOR_ONE_RUN = ['window=always', 'canary=0', 'pre-pull=only'];

const spelt = (name: string, typed: readonly string[]): string => `${name}=${typed.at(-1)?.trim() ?? ''}`;

export function paceFlagsIn(args: Arguments): PaceFlags {
  const given = Object.values(RECORDED_FLAGS).map(({ name }): [string, string[]] => [
    name,
    [...(args.given(name) ?? [])],
  ]);
  return Object.fromEntries(given.filter(([, typed]) => typed.length > 0));
}

/** The effective pace: the typed flags over the recorded ones. A typed --window applies to every pool in that run. */
export function pacedBy(
  { flags, poolWindows }: Pace = NO_PACE,
  typed: PaceFlags = {},
): Required<Pick<Paced, 'schedule'>> & Paced {
  const { windows, ...values } = new Arguments(new Map(Object.entries({ ...flags, ...typed }))).readAll(RECORDED_FLAGS);
  const ofPools = Object.entries(typed[WINDOW.name] ? {} : poolWindows);
  const schedule = new Schedule(
    values.jobTimeoutMs,
    windows,
    new Map(ofPools.map(([pool, own]) => [pool, WINDOW.read(own) ?? []])),
  );
  schedule.requireLongEnough(Date.now());
  return { ...values, schedule };
}

/** The pace to record after these flags. The Job timeout is recorded only with a window, whose length it must fit. */
export function recordedWith(pace: Pace, typed: PaceFlags): Pace {
  const lasting = filterEntries(typed, (values, name) => !FOR_ONE_RUN.includes(spelt(name, values)));
  const flags = {
    ...pace.flags,
    ...filterEntries(lasting, (_, name) => name !== TIMEOUT.name || WINDOW.name in lasting),
  };
  if (spelt(WINDOW.name, lasting[WINDOW.name] ?? []) !== 'window=off') return { ...pace, flags };
  return { flags: filterEntries(flags, (_, name) => name !== WINDOW.name), poolWindows: {} };
}

export function isEmptyPace(pace: Pace): boolean {
  return paceChanges(NO_PACE, pace).length === 0;
}

export function paceChanges(before: Pace = NO_PACE, after: Pace = NO_PACE): Change[] {
  const differing = (part: keyof Pace): string[] =>
    Object.keys({ ...before[part], ...after[part] }).filter(
      (key) => String(before[part][key]) !== String(after[part][key]),
    );
  const [from, to] = [before, after].map(({ poolWindows }) =>
    shortList(
      differing('poolWindows').flatMap((pool) => poolWindows[pool]?.map((text) => `${pool} ${text}`) ?? []),
      3,
    ),
  );
  return [
    ...differing('flags').map((name) => ({
      setting: `--${name}`,
      from: before.flags[name]?.join(' or '),
      to: after.flags[name]?.join(' or '),
    })),
    ...(from || to ? [{ setting: "pools' windows", from: from || undefined, to: to || undefined }] : []),
  ];
}
