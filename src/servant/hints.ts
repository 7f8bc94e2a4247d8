import { PULL_FAILURES } from '../cluster/pods/trouble.js';
import { shellLine } from '../text.js';
import { AGENT_IMAGE_MISSING } from './observed.js';

const pullOf = (flag: string): string =>
  `Check ${flag}, --image-registry and --image-pull-secret, and that the node can reach the registry.`;

/** The advice for each failure reason. The reference lists these. */
export const HINTS: Readonly<Record<string, string>> = {
  ...Object.fromEntries(PULL_FAILURES.map((reason) => [reason, pullOf('--yurthub-image')])),
  AgentCannotRun:
    "Pass a --nodejs-image that has Node.js 22 or later, as `node`, for this node's architecture. `yurtctl logs NODE --unit servant,agent --tail 200` has more.",
  [AGENT_IMAGE_MISSING]: pullOf('--nodejs-image'),
  AgentNotReady: "See that DaemonSet's pod on the node, then run the same command again.",
  ApiUnreachable:
    "Repair the node's route to the API server, then run the same command again. Once it is back, `yurtctl logs NODE` shows what it saw.",
  ControllerManagerDown:
    'See `yurtctl logs NODE --unit kubelet` and the log of kube-controller-manager, then run the same command again.',
  DirectPathBroken:
    "The node stays on its hub. Repair the server address in the kubelet's kubeconfig, then run the same command again.",
  DiskFull:
    'Free some space on the host, then run the same command again. `yurtctl support-bundle --edge-nodes NODE` shows its disks.',
  Expired: 'Run the same command again while the node is online.',
  ForeignHub: 'Revert the node with the tool that converted it.',
  HostBusy:
    'Wait for that servant to end, then run the same command again. `yurtctl logs NODE --unit servant` shows its steps.',
  HostTooOld: 'Upgrade its system, or leave it out with --edge-nodes or --selector.',
  HubCannotRun: "Pass a --yurthub-image that has the hub for this node's architecture.",
  HubDown: 'See `yurtctl logs NODE --unit hub --tail 200`.',
  HubNotReady:
    "Check --hub-arg, --server-addr and that the hub's request in `kubectl get csr` is approved. `yurtctl logs NODE --unit hub --tail 200` has more.",
  HubRulesMissing:
    "The site agent restores the hub's firewall rules by itself. If they stay missing, see `yurtctl logs NODE --unit agent --tail 200`.",
  ImageMissing: 'Delete those pods while the node is online, so that their images are pulled again.',
  ImagesAtRisk: 'Free some space on the host, or raise imageGCHighThresholdPercent in its kubelet configuration.',
  ImagesUnknown: "Compare its pods' images with the host's, which `yurtctl support-bundle --edge-nodes NODE` lists.",
  JobDeleted: 'Run the same command again.',
  KubeletCertificateMissing: 'Use --bootstrap-mode auto or token.',
  KubeletCredentials:
    'Only a kubelet that has a client certificate can be converted. Repair this host, or leave it out with --edge-nodes or --selector.',
  KubeletDisabled: 'Run `systemctl enable kubelet` on the host.',
  KubeletNotSwitched:
    "The last ExecStart must run the kubelet itself. `yurtctl support-bundle --edge-nodes NODE` has the kubelet's unit.",
  ManifestNotFound:
    "Keep no copy of the manifest in the kubelet's folder. Or edit its --controllers yourself, then run again.",
  MissingTool: 'Install it on the host, then run the same command again.',
  NewerFormat: 'Upgrade yurtctl.',
  AddressNeedsDhcp: 'Give the host a static address, or have systemd-networkd or ifupdown manage that link.',
  NoClockBattery: 'Fit a clock. A host that saves its time, as with fake-hwclock, is safe too, and keeps this warning.',
  NoDummyLinks:
    'Load the dummy kernel module on the host, or pass --hub-arg=--enable-dummy-if=false if only host-network pods need the API.',
  NoKubeletUnit:
    'Only a kubelet that systemd runs can be converted. Repair this host, or leave it out with --edge-nodes or --selector.',
  NoSystemd:
    'Only hosts with systemd can be converted. Repair this host, or leave it out with --edge-nodes or --selector.',
  NotConfirmed:
    'See `yurtctl logs NODE --unit kubelet,hub --tail 200`. On a slow link, raise --wait-servant-job-timeout.',
  NotOnHub: 'Run `yurtctl check --on-nodes`, which prints the command that converts it again.',
  NotReadyAfterSwitch: 'See `yurtctl logs NODE`, and run the same command again when it is Ready.',
  NotRenewed:
    "See the node's requests in `kubectl get csr`. yurtctl-approver approves the hub's, and kube-controller-manager the kubelet's.",
  PodsNotBack:
    'See `kubectl get pods -A --field-selector spec.nodeName=NODE`, then run the same command again. `yurtctl revert --edge-nodes NODE` takes the node back.',
  PodsNotRestarted: 'Make room in their disruption budgets, or delete those pods, then run the same command again.',
  PodsUnseen:
    "A drill finds containers by the kubelet's links to their logs. Restore that folder, and restart the pods.",
  ProbeFails: 'Correct the URL. It is fetched as from a pod of that node, so name a Service with its namespace.',
  RotationOff: "Set rotateCertificates: true in the kubelet's configuration, as kubeadm does.",
  TimerNotArmed: 'See `yurtctl logs NODE --unit servant --tail 200`. A drill needs nft, and a kernel from 4.18.',
  PodNotCreated:
    'The servant is a privileged pod in kube-system. Allow it in the policy or quota named, then run again.',
  SiteGap: 'See "Pod addresses" in docs/offline.md.',
  SiteServiceFailed: 'See what the site agent said, with `yurtctl logs NODE --unit agent,servant --tail 200`.',
  StreamingWatch: 'Run `yurtctl convert --offline-start`.',
  TolerationsNotRestored: 'Check that yurt-manager is healthy, then run the same command again.',
  UnitDisabled: 'Run `systemctl enable --now yurthub yurtctl-guard` on the host.',
  PortInUse:
    'Stop that program on the host, then run the same command again. `yurtctl support-bundle --edge-nodes NODE` shows its ports.',
};

/** The advice for a failure reason on a node. Omit `job` if the Job has been deleted. */
export function hintFor(reason: string, node: string, job?: string): string {
  const where = job ? `kubectl -n kube-system describe job/${job}` : 'kubectl -n kube-system get events';
  const hint = Object.hasOwn(HINTS, reason) ? HINTS[reason] : undefined;
  return forNode(node, hint ?? `See \`yurtctl logs NODE\` and \`${where}\`, then run the same command again.`);
}

/** Puts the node's name in place of NODE, so that the commands in a hint can be pasted. */
export function forNode(node: string, hint: string): string {
  return hint.replace(/\bNODE\b/g, () => shellLine(node));
}
