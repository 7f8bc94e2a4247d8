// A stand-in for CoreDNS. Over UDP it answers A queries for Services, headless ones too, and for the lines of a
// `hosts` block in its Corefile. It forwards nothing, has no other record, and reads no other directive.
import { createSocket } from 'node:dgram';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { isIPv4 } from 'node:net';
import { connect } from '../../control-plane/api.js';
import { follow } from '../../control-plane/follow.js';
import { inCluster } from '../common/kubeconfig.js';
import { fatal, listen, logError } from '../common/program.js';

const LAME_DUCK_MS = 5000;
const [HEADER_BYTES, TYPE_A, NO_SUCH_NAME] = [12, 1, 3];

if (process.argv.includes('-version')) process.exit(0);

const corefile = process.argv[process.argv.indexOf('-conf') + 1];
const api = connect({ ...inCluster(), userAgent: 'coredns', timeoutMs: 10_000 });
const services = follow(api, '/api/v1/services', { onError: logError });
const slices = follow(api, '/apis/discovery.k8s.io/v1/endpointslices', { onError: logError });

function addressesOf(name: string): string[] {
  const lines = readFileSync(corefile, 'utf8').split('\n');
  const listed = lines
    .map((line) => line.trim().split(/\s+/))
    .find(([first, second]) => isIPv4(first) && second === name);
  const isOf = (service: string, namespace: string) => name === `${service}.${namespace}.svc.cluster.local`;
  const service = [...services.objects.values()].find(({ metadata }) => isOf(metadata.name, metadata.namespace));
  const address = listed?.[0] ?? service?.spec.clusterIP;
  if (address !== 'None') return address ? [address] : [];
  return [...slices.objects.values()]
    .filter(({ metadata }) => isOf(metadata.labels?.['kubernetes.io/service-name'], metadata.namespace))
    .flatMap(({ endpoints }) => endpoints ?? [])
    .flatMap(({ addresses, conditions }) => (conditions?.ready === false ? [] : addresses.filter(isIPv4)))
    .sort(() => Math.random() - 0.5);
}

function answer(query: Buffer): Buffer {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString('latin1', at + 1, at + 1 + query[at]));
  const addresses = addressesOf(labels.join('.').toLowerCase());
  // Each is a pointer to the question's name, type A, class IN, 30 seconds, and four bytes.
  const records = (query.readUInt16BE(at + 1) === TYPE_A ? addresses : []).map((address) => [
    ...[0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 30, 0, 4],
    ...address.split('.').map(Number),
  ]);
  const flags = [0x85, 0x80 | (addresses.length > 0 ? 0 : NO_SUCH_NAME)];
  const header = [query[0], query[1], ...flags, 0, 1, 0, records.length, 0, 0, 0, 0];
  return Buffer.from([...header, ...query.subarray(HEADER_BYTES, at + 5), ...records.flat()]);
}

async function main(): Promise<void> {
  await listen(
    createServer((_, response) => response.end('OK')),
    undefined,
    8080,
  );
  await Promise.all([services.synced, slices.synced]);
  const socket = createSocket('udp4', (query, { port, address }) => socket.send(answer(query), port, address));
  await new Promise<void>((resolve) => socket.bind(53, resolve));
  const ready = createServer((_, response) => response.end('OK'));
  await listen(ready, undefined, 8181);
  process.on('SIGTERM', () => {
    ready.close();
    setTimeout(() => process.exit(), LAME_DUCK_MS);
  });
}

main().catch(fatal);
