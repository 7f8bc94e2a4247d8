import { pause } from '../../async.js';
import { messageOf } from '../../errors.js';
import { Informer } from '../../kube/informer.js';
import type { Service } from '../../kube/types.js';
import { type SlimService, slimService } from '../endpoints/live-slices.js';
import type { Log } from '../system.js';
import type { HubClient } from './client.js';

/** The list and watch options that a controller uses, so that the hub answers from memory. */
export const WATCHING = { query: { resourceVersion: '0' }, watchSeconds: 600 };
const RETRY_MS = 1000;

/** The hub shares one watch of the Services among its clients, and caches it. */
export function serviceInformer(hub: HubClient, onChange: (key: string) => void): Informer<Service, SlimService> {
  return new Informer(hub.reader(), {
    ...WATCHING,
    // A new hub may filter differently from the last one.
    listsAfterBreak: true,
    path: '/api/v1/services',
    slim: slimService,
    onChange: ({ name }) => onChange(name),
  });
}

/** Tries until the first list has come. */
export async function startInformer(informer: { start: () => Promise<void> }, log: Log): Promise<void> {
  for (let said = ''; ;) {
    const errorText = await informer.start().then(() => undefined, messageOf);
    if (errorText === undefined) return;
    if (errorText !== said) log((said = errorText));
    await pause(RETRY_MS);
  }
}
