import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { dirname } from 'node:path';
import { repeat } from '../async.js';
import { messageOf } from '../errors.js';
import { isUrl } from '../names.js';
import { CAME_LATER, drain, type Evacuator, type PodOutcome } from './drain.js';
import { evacuateNode, type EvacuationOptions, outcomeLines, undoEvacuation } from './evacuation.js';

const LOOK_EVERY_MS = 1000;
const LAST_TRY_MS = 10_000;
const ANSWER_MS = 3000;
const LONGEST_ANSWER = 1024;

export interface Notice {
  /** A file's path, or a URL. */
  source: string;
  headers: Readonly<Record<string, string>>;
}

/** Throws where it cannot tell, since neither answer would be safe to guess. */
export async function isNoticeGiven({ source, headers }: Notice): Promise<boolean> {
  if (!isUrl(source)) {
    return stat(source).then(
      () => true,
      (error: unknown) => ((error as NodeJS.ErrnoException).code === 'ENOENT' ? false : Promise.reject(error as Error)),
    );
  }
  // With no proxy and no redirect: the notice is about this host, and the headers are for that address alone.
  const url = new URL(source);
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { headers, signal: AbortSignal.timeout(ANSWER_MS) };
    (url.protocol === 'https:' ? https : http).get(url, options, resolve).on('error', reject);
  });
  let body = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    if ((body += chunk).length > LONGEST_ANSWER) break;
  }
  if (response.statusCode === 404) return false;
  if (response.statusCode !== 200) throw new Error(`it answered with status ${response.statusCode ?? 0}`);
  return body.trim().toLowerCase() === 'true';
}

const isHeldBack = ({ state, reason }: PodOutcome): boolean => state === 'left' && reason !== CAME_LATER;

/** Until the signal fires: evacuates for each notice, and clears its mark whenever there is none. */
export async function watchNotice(evacuator: Evacuator, options: EvacuationOptions, notice: Notice): Promise<void> {
  const { signal, log } = evacuator;
  let complaint = '';
  const complain =
    (what: string) =>
    (error: unknown): undefined => {
      const message = `warning: ${what}: ${messageOf(error)}; trying again`;
      if (message !== complaint) log((complaint = message));
      return undefined;
    };

  if (!isUrl(notice.source) && !existsSync(dirname(notice.source)))
    log(`warning: there is no folder ${dirname(notice.source)} yet, so check the notice's path`);

  let givenAt: number | undefined;
  // The time runs from the notice, however often the API server makes us begin again.
  const inTimeLeft = (): EvacuationOptions => {
    const withinMs = Math.max(
      (givenAt ??= Date.now()) + options.withinMs - Date.now(),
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
    complaint = '';
    log('Waiting for a notice');
  };

  // The notice is still read during an evacuation, so that one which is withdrawn stops it.
  let current: { isGiven?: boolean; stop: AbortController; done?: Promise<void> } = { stop: new AbortController() };
  await repeat(LOOK_EVERY_MS, signal, async () => {
    const isGiven = await isNoticeGiven(notice).catch(complain('the notice cannot be read'));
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
