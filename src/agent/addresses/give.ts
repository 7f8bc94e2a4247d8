import { parseJson } from '../../stored.js';
import type { AddressStore } from './host-local.js';
import { addressesIn, type AddressRecord, type AddressRecords } from './records.js';

export interface CniRequest {
  config: string;
  env: Readonly<Record<string, string | undefined>>;
}

/**
 * Allocates a pod's previous address, since callers elsewhere know no other until the API server is told. host-local's
 * own store still decides who has an address, so none can be given twice. Returns undefined to leave the request to
 * host-local.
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

  // At boot all pods ask at once. Only a search for a new address may briefly take another pod's, so it locks alone.
  store.lock('shared');
  const record = records.of(uid);
  const old = record && allocatePrevious(record, sandbox, store);
  if (old !== undefined) return old;
  store.lock('exclusive');
  const awaited = records.all().flatMap(({ isOld, addresses }) => (isOld ? addresses : []));
  return allocateNew(sandbox, new Set(awaited), store);
}

function allocatePrevious(record: AddressRecord, sandbox: string, store: AddressStore): string | undefined {
  // host-local's store survives a power cut. A sandbox of this boot may still run, so the runtime must release it.
  if (record.isOld) {
    store.release(record.sandbox);
    store.freeTorn();
  }
  return store.allocate(sandbox, record.addresses);
}

/**
 * Skips the addresses of pods that have not started since the reboot. host-local allocates round-robin, so asking again
 * yields the next one. If every free address is such a pod's, this pod takes one anyway.
 */
function allocateNew(sandbox: string, awaited: ReadonlySet<string>, store: AddressStore): string | undefined {
  for (const passed = new Set<string>(); ;) {
    const answer = store.allocate(sandbox);
    const taken = addressesIn(parseJson(answer)).findLast((address) => awaited.has(address));
    if (taken === undefined || passed.has(taken)) return answer;
    passed.add(taken);
    if (!store.release(sandbox)) return undefined;
  }
}
