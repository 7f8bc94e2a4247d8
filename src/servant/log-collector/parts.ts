import type { Pod } from '../../kube/types.js';

/** One thing to fetch from a host: a function of templates/log-collector/sources.sh, and its arguments. */
export type Part = readonly [source: 'journal' | 'container' | 'host' | 'certificates', ...words: string[]];

// The second of each pair finds what systemd says about the unit.
const services = (...names: string[]): string[] =>
  names.flatMap((name) => [`_SYSTEMD_UNIT=${name}.service`, `_PID=1 UNIT=${name}.service`]);

const MATCHES = {
  hub: services('yurthub'),
  kubelet: services('kubelet'),
  runtime: services('containerd', 'crio', 'docker', 'cri-docker'),
  agent: services('yurtctl-site'),
  servant: ['SYSLOG_IDENTIFIER=yurtctl-servant', ...services('yurtctl-guard', 'yurtctl-drill')],
};

export type Unit = keyof typeof MATCHES;
export const UNITS = Object.keys(MATCHES) as Unit[];

export function journalOf(units: readonly Unit[]): Part {
  return ['journal', ...units.flatMap((unit) => MATCHES[unit].flatMap((match) => ['+', match])).slice(1)];
}

/** The host's files in a support bundle: each one's name, and the part to fetch for it. */
export const PARTS_OF_A_HOST: readonly (readonly [string, Part])[] = [
  ['host.txt', ['host']],
  ['certificates.txt', ['certificates']],
  ...UNITS.map((unit) => [`${unit}.log`, journalOf([unit])] as const),
  ['kernel.log', ['journal', '--priority=warning', '_TRANSPORT=kernel']],
];

/** Picks a container's log as the kubelet does: one that waits to restart has only the log of its last run. */
export function logOf({ status }: Pod, container: string, isPrevious: boolean): Part | undefined {
  const { containerStatuses = [], initContainerStatuses = [], ephemeralContainerStatuses = [] } = status ?? {};
  const { state, lastState, containerID } =
    [...containerStatuses, ...initContainerStatuses, ...ephemeralContainerStatuses].find(
      ({ name }) => name === container,
    ) ?? {};
  const url = isPrevious || state?.waiting ? lastState?.terminated?.containerID : containerID;
  const id = /:\/\/(\w+)$/.exec(url ?? '')?.[1];
  return id === undefined ? undefined : ['container', id];
}
