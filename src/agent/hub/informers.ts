import { pause } from '../../async.js';
import { messageOf } from '../../errors.js';
import { Mirror } from '../../kube/mirror.js';
import type { Service } from '../../kube/types.js';
import { type SlimService, slimService } from '../endpoints/live-slices.js';
import type { Log } from '../system.js';
import type { HubClient } from './client.js';

/** As a controller asks, so that the hub answers from its memory. */
export const WATCHING = { query: { resourceVersion: '0' }, watchSeconds: 600 };
const RETRY_MS = 1000;

/** The hub shares one watch of the Services among its clients, and caches it. */
export function mirrorOfServices(hub: HubClient, onChange: (key: string) => void): Mirror<Service, SlimService> {
  return new Mirror(hub.reader(), {
    ...WATCHING,
    // A new hub may filter otherwise than the last one did.
    listsAfterBreak: true,
    path: '/api/v1/services',
    slim: slimService,
    onChange: ({ name }) => onChange(name),
  });
}

/** Tries until the first list has come. */
export async function startMirror(mirror: { start: () => Promise<void> }, log: Log): Promise<void> {
  for (let said = ''; ;) {
    const complaint = await mirror.start().then(() => undefined, messageOf);
    if (complaint === undefined) return;
    if (complaint !== said) log((said = complaint));
    await pause(RETRY_MS);
  }
}
