import { parseJson } from '../../stored.js';
import type { AddressStore } from './host-local.js';
import { addressesIn, type AddressRecord, type AddressRecords } from './records.js';

export interface CniRequest {
  config: string;
  env: Readonly<Record<string, string | undefined>>;
}

/**
 * Gives a pod the address that it had, since callers elsewhere know no other until the API server is told. host-local's
 * own store still decides who has an address, so none can be given twice. Nothing means that host-local is to be asked.
 */
export function giveAddress(
  { config, env }: CniRequest,
  store: AddressStore,
  records: Pick<AddressRecords, 'of' | 'all'>,
): string | undefined {
  const { CNI_ARGS: args = '', CNI_CONTAINERID: sandbox, CNI_IFNAME: link } = env;
  const uid = /(?:^|;)K8S_POD_UID=([0-9a-f-]+)(?:;|$)/.exec(args)?.[1];
  const isAskedFor = config.includes('"ips"') || /(^|;)IP=/.test(args);
  if (uid === undefined || sandbox === undefined || link !== 'eth0' || isAskedFor) return undefined;

  // At a boot all pods ask at once. Only one that looks for a new address may hold another's for a moment.
  store.lock('shared');
  const record = records.of(uid);
  const old = record && giveOld(record, sandbox, store);
  if (old !== undefined) return old;
  store.lock('exclusive');
  const awaited = records.all().flatMap(({ isOld, addresses }) => (isOld ? addresses : []));
  return giveNew(sandbox, new Set(awaited), store);
}

function giveOld(record: AddressRecord, sandbox: string, store: AddressStore): string | undefined {
  // The store outlasts a power cut. A sandbox of this boot may still run, and is the runtime's to end.
  if (record.isOld) {
    store.release(record.sandbox);
    store.freeTorn();
  }
  return store.allocate(sandbox, record.addresses);
}

/**
 * Passes over what pods that have not started since the reboot will ask for. host-local goes round its range, so
 * asking again gives the next. If all that is free is awaited, this pod starts all the same.
 */
function giveNew(sandbox: string, awaited: ReadonlySet<string>, store: AddressStore): string | undefined {
  for (const passed = new Set<string>(); ;) {
    const answer = store.allocate(sandbox);
    const taken = addressesIn(parseJson(answer)).findLast((address) => awaited.has(address));
    if (taken === undefined || passed.has(taken)) return answer;
    passed.add(taken);
    if (!store.release(sandbox)) return undefined;
  }
}
