import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { failure, refuse } from '../proxy/status.js';
import { parseSelector } from './selector.js';
import { type Change, printed, type SliceStore, type Watcher } from './store.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const USUAL_WATCH_SECONDS = 1800;
// A client that has stopped reading is cut off, and lists again when it is back.
const MOST_UNREAD_BYTES = 32 * 2 ** 20;

export interface SliceRequest {
  namespace: string | undefined;
  query: URLSearchParams;
}

type Filter = (slice: Change | undefined) => boolean;

/** Answers a list or a watch of EndpointSlices. Kubernetes clients decode JSON whatever they asked for. */
export async function serveSlices(
  store: SliceStore,
  { namespace, query }: SliceRequest,
  response: ServerResponse,
): Promise<void> {
  const selects = parseSelector(query.get('labelSelector') ?? '');
  if (!selects || query.get('fieldSelector')) {
    refuse(response, 400, 'BadRequest', "yurtctl's site agent does not know that selector for EndpointSlices");
    return;
  }
  const isWanted: Filter = (slice) =>
    !!slice && (namespace ?? slice.namespace) === slice.namespace && selects(slice.labels);
  await store.opened;
  if (response.destroyed) return;
  response.writeHead(200, JSON_TYPE);
  if (['true', '1'].includes(query.get('watch') ?? '')) watch(store, query, isWanted, response);
  else Readable.from(list(store.all().filter(isWanted), store.revision)).pipe(response);
}

function* list(slices: readonly Change[], revision: number): Generator<string> {
  yield `{"kind":"EndpointSliceList","apiVersion":"discovery.k8s.io/v1","metadata":{"resourceVersion":"${revision}"},"items":[`;
  for (const [index, slice] of slices.entries()) yield (index > 0 ? ',' : '') + printed(slice);
  yield ']}';
}

function watch(store: SliceStore, query: URLSearchParams, isWanted: Filter, response: ServerResponse): void {
  const from = Number(query.get('resourceVersion') ?? 0);
  const missed = from === 0 ? store.all().filter(isWanted) : store.changesSince(from);
  const expired = `${JSON.stringify({ type: 'ERROR', object: failure(410, 'Expired', `too old resource version: ${from}`) })}\n`;
  if (!missed) return void response.end(expired);
  const send = (change: Change, isNew: boolean): void => {
    const type = change.isGone || !isWanted(change) ? 'DELETED' : isNew ? 'ADDED' : 'MODIFIED';
    response.write(`{"type":"${type}","object":${printed(change)}}\n`);
  };
  const watcher: Watcher = {
    onChange(change, before) {
      if (isWanted(change) || isWanted(before)) send(change, !isWanted(before));
      if (response.writableLength > MOST_UNREAD_BYTES) response.destroy();
    },
    expire() {
      response.write(expired);
      stop();
    },
  };
  response.flushHeaders();
  // An informer treats MODIFIED for an unknown object as ADDED, and ignores DELETED for one.
  for (const change of missed) send(change, from === 0);
  store.watchers.add(watcher);
  const stop = (): void => {
    clearTimeout(timer);
    store.watchers.delete(watcher);
    response.end();
  };
  const timer = setTimeout(stop, (Number(query.get('timeoutSeconds')) || USUAL_WATCH_SECONDS) * 1000);
  response.on('close', stop);
}
