import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { repeat } from '../../async.js';
import { messageOf } from '../../errors.js';
import { isUrl } from '../../names.js';
import { CAME_LATER, drain, type Evacuator, type PodOutcome } from './drain.js';
import { evacuateNode, type EvacuationOptions, outcomeLines, undoEvacuation } from './evacuation.js';
import { type Notice, noticeReader } from './notice-source.js';

const LOOK_EVERY_MS = 1000;
const LAST_TRY_MS = 10_000;

const isHeldBack = ({ state, reason }: PodOutcome): boolean => state === 'left' && reason !== CAME_LATER;

/** Until the signal fires, evacuates the node at each termination notice, and clears its mark when there is none. */
export async function watchNotice(evacuator: Evacuator, options: EvacuationOptions, notice: Notice): Promise<void> {
  const { signal, log } = evacuator;
  let errorText = '';
  const complain =
    (what: string) =>
    (error: unknown): undefined => {
      const message = `warning: ${what}: ${messageOf(error)}; trying again`;
      if (message !== errorText) log((errorText = message));
      return undefined;
    };

  if (!isUrl(notice.source) && !existsSync(dirname(notice.source)))
    log(`warning: there is no folder ${dirname(notice.source)} yet, so check the notice's path`);

  const read = noticeReader(notice, options);
  const remarked = new Set<string>();
  let stopsAt = Infinity;
  const look = async (): Promise<boolean> => {
    const { isGiven, leftMs = Infinity, remarks = [] } = await read();
    for (const remark of remarks) {
      if (!remarked.has(remark)) log(remark);
      remarked.add(remark);
    }
    stopsAt = Date.now() + leftMs;
    return isGiven;
  };

  let givenAt: number | undefined;
  // The time runs from the notice, however often the API server makes us begin again. A cloud may give less.
  const inTimeLeft = (): EvacuationOptions => {
    const withinMs = Math.max(
      Math.min((givenAt ??= Date.now()) + options.withinMs, stopsAt) - Date.now(),
      Math.min(options.withinMs, LAST_TRY_MS),
    );
    return { ...options, withinMs, systemGraceMs: (options.systemGraceMs / options.withinMs) * withinMs };
  };

  // A battery often outlasts --within, so pods that were held back are asked for again while the notice stands.
  const evacuate = async (withdrawn: AbortSignal): Promise<void> => {
    const during = { ...evacuator, signal: withdrawn };
    let pods = await evacuateNode(during, inTimeLeft(), 'notice');
    for (const line of outcomeLines(pods)) log(line);
    while (pods.some(isHeldBack) && !withdrawn.aborted) {
      const again = inTimeLeft();
      pods = await drain(during, again, Date.now() + again.withinMs);
      for (const line of outcomeLines(pods.filter(({ state }) => state === 'evicted' || state === 'deleted')))
        log(line);
    }
    log('Waiting for the notice to end');
  };

  const clear = async (): Promise<void> => {
    givenAt = undefined;
    for (const mark of await undoEvacuation(evacuator, { name: options.node }, ['notice'])) log(`Cleared the ${mark}`);
    errorText = '';
    log('Waiting for a notice');
  };

  // The notice is still polled during an evacuation, so that withdrawing it stops the evacuation.
  let current: { isGiven?: boolean; stop: AbortController; done?: Promise<void> } = { stop: new AbortController() };
  await repeat(LOOK_EVERY_MS, signal, async () => {
    const isGiven = await look().catch(complain('the notice cannot be read'));
    if (isGiven === undefined || isGiven === current.isGiven) return;
    current.stop.abort();
    await current.done;
    const next: typeof current = (current = { isGiven, stop: new AbortController() });
    next.done = (isGiven ? evacuate(next.stop.signal) : clear()).catch((error: unknown) => {
      complain(`${options.node} could not be ${isGiven ? 'evacuated' : 'cleared'}`)(error);
      next.isGiven = undefined;
    });
  });
  current.stop.abort();
  await current.done;
}
