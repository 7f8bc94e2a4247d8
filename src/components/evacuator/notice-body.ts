import * as v from 'valibot';
import { parseJson } from '../../stored.js';

// Azure gives at least this much notice of a reboot, but may announce a move off failing hardware a week ahead.
const AZURE_NOTICE_MS = 15 * 60_000;
const AZURE_DELETIONS = ['Preempt', 'Terminate'];
const AZURE_RESTARTS = ['Reboot', 'Redeploy'];
const AZURE_PAUSE = 'Freeze';

const NOT_UNDERSTOOD =
  "warning: the notice's answer is not understood, and counts as no notice. " +
  "The URL must give true or false, AWS's spot instance-action, or Azure's Scheduled Events";

const awsAction = v.object({ action: v.picklist(['terminate', 'stop', 'hibernate']), time: v.nullish(v.string()) });
const azureEvent = v.object({
  EventType: v.string(),
  Resources: v.array(v.string()),
  NotBefore: v.nullish(v.string()),
});
const azureEvents = v.object({ Events: v.array(azureEvent) });
type AzureEvent = v.InferOutput<typeof azureEvent>;

/** The result of one poll for a termination notice. */
export interface Reading {
  isGiven: boolean;
  /** The time until the machine stops, if the notice says. */
  leftMs?: number;
  /** Messages that the caller logs once each. */
  remarks?: string[];
}

/** The machine that a termination notice must be about. */
export interface Addressee {
  node: string;
  /** The time that an evacuation needs. */
  withinMs: number;
  /** Azure's own name for this machine, which need not be the node's. */
  vmName: () => Promise<string | undefined>;
}

/**
 * Parses a notice URL's response. `now` is by the responding server's clock. No remark quotes the body, since a wrong
 * URL may return a secret.
 */
export async function readBody(body: string, now: number, addressee: Addressee): Promise<Reading> {
  const text = body.trim();
  if (/^(true|false)$/i.test(text)) return { isGiven: text.toLowerCase() === 'true' };
  const data = parseJson(text);
  if (v.is(awsAction, data)) return { isGiven: true, leftMs: timeUntil(data.time, now) };
  if (v.is(azureEvents, data)) return readAzureEvents(data.Events, now, addressee);
  return { isGiven: false, remarks: [NOT_UNDERSTOOD] };
}

function timeUntil(time: string | null | undefined, now: number): number | undefined {
  const at = Date.parse(time ?? '');
  return Number.isNaN(at) ? undefined : at - now;
}

/** Every VM of an availability set or a scale set's placement group gets the events of them all. */
async function readAzureEvents(events: readonly AzureEvent[], now: number, addressee: Addressee): Promise<Reading> {
  const remarks: string[] = [];
  const timesLeft: (number | undefined)[] = [];
  for (const { EventType: type, Resources: vms, NotBefore: time } of events) {
    if (type === AZURE_PAUSE) continue;
    const leftMs = timeUntil(time, now);
    if (!(await isAmong(vms, addressee))) remarks.push(`Azure's ${type} event is for ${vms.join(', ')}, not this VM`);
    else if (![...AZURE_DELETIONS, ...AZURE_RESTARTS].includes(type))
      remarks.push(`warning: Azure's ${type} event is not understood, and counts as no notice`);
    else if (AZURE_RESTARTS.includes(type) && (leftMs ?? 0) > Math.max(AZURE_NOTICE_MS, addressee.withinMs))
      remarks.push(`Azure's ${type} event is not before ${time ?? ''}, so the pods stay until that is near`);
    else timesLeft.push(leftMs);
  }
  const known = timesLeft.filter((ms) => ms !== undefined);
  return { isGiven: timesLeft.length > 0, leftMs: known.length > 0 ? Math.min(...known) : undefined, remarks };
}

async function isAmong(vms: readonly string[], { node, vmName }: Addressee): Promise<boolean> {
  const names = vms.map((vm) => vm.toLowerCase());
  // The VM pool_35 of a scale set has the host name pool00000z.
  const hosts = names.map((name) => name.replace(/_(\d+)$/, (_, id) => Number(id).toString(36).padStart(6, '0')));
  if (hosts.includes(node) || hosts.includes(node.replace(/\..*/, ''))) return true;
  return names.includes((await vmName())?.toLowerCase() ?? node);
}
