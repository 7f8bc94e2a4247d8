import { shellLine } from '../text.js';

const AGAIN = 'then run the same command again';

/** Returns the hint for a servant failure during join, which has no Job and few of convert's flags. */
export function joinHintFor(reason: string, node: string): string {
  // The host has joined by then, so convert can take over.
  const convert = (...flags: string[]): string =>
    `\`${shellLine('yurtctl', 'convert', '--edge-nodes', node, ...flags)}\``;
  const byAdministrator = (...flags: string[]): string =>
    `an administrator can change that setting for the whole cluster with ${convert(...flags)}`;
  const hints: Readonly<Record<string, string>> = {
    AgentCannotRun: `Put a \`node\` program of version 20.19 or later, built for this host, in --artifacts, ${AGAIN}.`,
    ApiUnreachable: `Repair this host's route to the API server, ${AGAIN}.`,
    DiskFull: `Free some space, ${AGAIN}.`,
    Expired: 'Run the same command again, with a longer --wait-ready-timeout.',
    ForeignHub: `Remove that hub with the tool that installed it, ${AGAIN}.`,
    HostBusy: `Wait for that servant to end, ${AGAIN}.`,
    HubCannotRun: "Give a --yurthub-image, or a yurthub in --artifacts, that is built for this host's architecture.",
    HubNotReady: `See \`journalctl -u yurthub\`, ${AGAIN}. \`yurtctl check\`, run by an administrator, examines the cluster's side.`,
    KubeletCertificateMissing: `The hub needs a token here, and ${byAdministrator('--bootstrap-mode', 'auto')}.`,
    KubeletNotSwitched: 'Look at `systemctl cat kubelet`: the last ExecStart must run the kubelet itself.',
    MissingTool: `Install it, ${AGAIN}.`,
    NewerFormat: 'Upgrade yurtctl.',
    NoDummyLinks:
      `Run \`modprobe dummy\`, ${AGAIN}. ` +
      `If only host-network pods need the API, ${byAdministrator('--hub-arg=--enable-dummy-if=false')}.`,
    NotConfirmed: 'See `journalctl -u kubelet -u yurthub`. On a slow link, raise --wait-ready-timeout.',
    PortInUse: `Stop that program, ${AGAIN}.`,
    SiteServiceFailed: `See \`journalctl -u yurtctl-site\`, ${AGAIN}.`,
  };
  return (Object.hasOwn(hints, reason) && hints[reason]) || `See \`journalctl -u kubelet -u yurthub\`, ${AGAIN}.`;
}
