import * as v from 'valibot';

/** The canary results for one hub configuration on one platform. It is on trial until some canaries have passed. */
export const trialSchema = v.object({
  /** The digests of the hub's settings and of the host programs, as a node's record has them. */
  hash: v.string(),
  programs: v.string(),
  platform: v.string(),
  passed: v.number(),
  /** How long the canaries that passed were watched. */
  watchedMs: v.number(),
  /** Nodes that have the configuration, but were unhealthy before the trial began, and so do not count against it. */
  excused: v.optional(v.array(v.string())),
  rejection: v.optional(v.object({ node: v.string(), reason: v.string(), message: v.string(), at: v.string() })),
});

export type Trial = v.InferOutput<typeof trialSchema>;

/** What a trial tests: hub settings and host programs, on one platform. */
export type TrialSubject = Pick<Trial, 'hash' | 'programs' | 'platform'>;
export type Rejection = NonNullable<Trial['rejection']>;

export function groupOf({ hash, programs, platform }: TrialSubject): string {
  return `${hash} ${programs} ${platform}`;
}

export function trialOf(trials: readonly Trial[] | undefined, subject: TrialSubject): Trial | undefined {
  return trials?.find((trial) => groupOf(trial) === groupOf(subject));
}

/** Updates or adds the subject's trial, and moves it to the end of the list. */
export function withTrial(trials: readonly Trial[] = [], subject: TrialSubject, change: Partial<Trial>): Trial[] {
  const { hash, programs, platform } = subject;
  const trial = { hash, programs, platform, passed: 0, watchedMs: 0, ...trialOf(trials, subject), ...change };
  return [...trials.filter((other) => groupOf(other) !== groupOf(subject)), trial];
}

export function hasPassed(trials: readonly Trial[] | undefined, hash: string): boolean {
  return trials?.some((trial) => trial.hash === hash && trial.passed > 0) ?? false;
}

export function describeRejection({ node, reason, message, at }: Rejection): string {
  return `${node} failed at ${at} (${reason}: ${message})`;
}
