import type { DrillOutcome, DrillRecord } from '../../cluster/nodes/drill-record.js';
import { formatDuration } from '../../duration.js';
import type { NodeResult } from '../../results.js';
import { parseVerdict } from '../../servant/diagnosis.js';
import { forNode } from '../../servant/hints.js';
import { causeOf, type DrillContext, inconclusive, type Link, LINKS, unfinished } from './causes.js';

// A host that saves its time now and then boots a little in the past, and no harm comes of that.
const HARMLESS_CLOCK_LAG_SECONDS = 3600;

/** One thing that a drill tried or looked at. */
export interface DrillObservation {
  link: string;
  state: string;
  subject: string;
}

/** Judges a drill from the host's report, which templates/servant/drill.sh writes, and from what the cluster shows. */
export function judge(
  report: string | undefined,
  fromCluster: readonly DrillObservation[],
  circumstances: DrillContext,
): DrillOutcome {
  const said = parseVerdict(report ?? '');
  const sightings = [
    ...[...(report ?? '').matchAll(/^(\w+)=(ok|broken|untested) (\S+)$/gm)].map(
      ([, link = '', state = '', subject = '']) => ({ link, state, subject }),
    ),
    ...fromCluster,
  ];
  const subjects = (link: Link, state: string): string[] =>
    sightings.filter((one) => one.link === link && one.state === state).map(({ subject }) => subject);
  const tallies = LINKS.map((link) => {
    const amount = (state: string): number => subjects(link, state).length;
    return [link, { ok: amount('ok'), broken: amount('broken'), untested: amount('untested') }] as const;
  });
  const seconds = Number(said.get('firstAnswer'));
  const seen = {
    links: Object.fromEntries(tallies),
    firstAnswerSeconds: Number.isSafeInteger(seconds) ? seconds : undefined,
  };
  if (said.get('ended') !== 'completed')
    return { ...seen, problem: { link: 'cut', ...unfinished(report && (said.get('ended') ?? 'interrupted')) } };

  const link = LINKS.find((one) => subjects(one, 'broken').length > 0);
  if (!link) {
    const isUntried = (one: Link): boolean => subjects(one, 'ok').length === 0 && subjects(one, 'untested').length > 0;
    // A --probe that answers is proof enough, even if a NetworkPolicy kept names and Services from being tested.
    const needed: Link[] = subjects('probes', 'ok').length > 0 ? ['pods'] : ['pods', 'names', 'services'];
    const untried = needed.find(isUntried);
    return untried ? { ...seen, problem: { link: untried, ...inconclusive(untried) } } : seen;
  }
  const lag = Number(said.get('clockLag'));
  if (lag > HARMLESS_CLOCK_LAG_SECONDS) {
    const message = `the host booted ${formatDuration(lag * 1000)} in the past, when its certificates may not have been valid`;
    const hint = 'Give it a clock that outlasts a power cut, or one that saves its time.';
    return { ...seen, problem: { link: 'clock', reason: 'ClockWentBack', message, hint, check: 'offline-hosts' } };
  }
  return { ...seen, problem: { link, ...causeOf(link, subjects(link, 'broken'), circumstances) } };
}

export function resultOf(
  name: string,
  { startedAt, durationSeconds, reboot }: DrillRecord,
  { links, firstAnswerSeconds, problem }: DrillOutcome,
): NodeResult {
  const drill = { startedAt, durationSeconds, reboot, links, firstAnswerSeconds };
  if (!problem) return { name, role: 'edge', state: 'passed', drill };
  const { link: brokenLink, check, reason, message, hint } = problem;
  return {
    name,
    role: 'edge',
    state: 'failed',
    reason,
    message,
    hint: forNode(name, hint),
    drill: { ...drill, brokenLink, check },
  };
}
