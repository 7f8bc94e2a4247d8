import { YurtctlError } from '../../errors.js';
import type { Pod } from '../../kube/types.js';
import { diagnose } from '../diagnosis.js';
import { type JobInfo, type ServantPod, slimServantPod } from '../observed.js';

const PIECE_ANNOTATION = 'yurtctl.openyurt.io/parcel';
const AGAIN = 'Run the same command again.';
const ON_SITE = 'Until then, only someone at the host can read its logs.';

const HINTS: Readonly<Record<string, string>> = {
  CannotSeal: `The host needs openssl 1.1.1 or later. ${ON_SITE}`,
  JournalUnreadable: "Remove the cause that journalctl names. --pod still reads a pod's log.",
  KubeletCredentials: 'Only a kubelet that has a client certificate can send logs.',
  MissingTool: `Install it on the host. ${ON_SITE}`,
  NoSuchLog: 'The kubelet keeps one dead container. If this one has just crashed again, leave out --previous.',
  NoSystemd: 'Only hosts with systemd can send logs.',
  OutOfpods: 'Move a pod off the node, then run the same command again.',
  PodNotCreated: 'The log collector is a privileged pod in kube-system. Allow it in the policy or quota named.',
  TooLarge: 'Ask for less, with --since or --tail.',
};

export type CollectorPod = ServantPod & { piece?: string; isTakenUp: boolean };

export function slimCollectorPod(pod: Pod): CollectorPod {
  const isTakenUp = pod.status?.startTime !== undefined;
  return { ...slimServantPod(pod), piece: pod.metadata.annotations?.[PIECE_ANNOTATION], isTakenUp };
}

/** Reassembles a node's logs from a pod annotation. Each piece overwrites the last, so `take` needs every update. */
export class Download {
  readonly pieces: Buffer[] = [];
  pod: CollectorPod | undefined;
  /** When the pod began to run, or its last piece came. Before that, an image pull may take any time. */
  advancedAt = Infinity;
  private end: 'whole' | 'gap' | 'gone' | undefined;

  take({ piece = '', ...pod }: CollectorPod, isGone: boolean): void {
    this.pod = pod;
    if (pod.phase === 'Running') this.advancedAt = Math.min(this.advancedAt, Date.now());
    const [number = '', rest, content = ''] = piece.split(' ');
    if (piece && !this.end && Number(number) > this.pieces.length) this.end = 'gap';
    if (piece && !this.end && Number(number) === this.pieces.length) {
      this.pieces.push(Buffer.from(content, 'base64'));
      this.advancedAt = Date.now();
      if (rest === 'last') this.end = 'whole';
    }
    if (isGone) this.end ??= 'gone';
  }

  /** Whether every piece has arrived. Throws once the download can no longer complete. */
  isWhole(job: JobInfo, createFailure: string | undefined): boolean {
    if (this.end === 'whole') return true;
    const failure = (reason: string, message: string, hint: string): YurtctlError =>
      new YurtctlError(reason, `${job.node} sent no logs: ${message}`, hint);
    if (this.end === 'gone') throw failure('JobDeleted', 'its pod was deleted', AGAIN);
    const diagnosis = diagnose(job, this.pod ? [this.pod] : [], createFailure);
    if (this.end === 'gap' || diagnosis.kind === 'succeeded')
      throw failure('PiecesLost', 'a part was missed while the API server was out of reach', AGAIN);
    if (diagnosis.kind === 'working') return false;
    const { reason, message } = diagnosis;
    const aboutImage = 'Give --image one that the node has or can pull. Any that has sh will do.';
    const isImage = /Image|StartError|CannotRun/.test(reason);
    throw failure(reason, message, isImage ? aboutImage : (Object.hasOwn(HINTS, reason) && HINTS[reason]) || AGAIN);
  }
}
