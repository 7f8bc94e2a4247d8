import { anySignal } from '../../async.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import { wantedComponents, workloadsOf } from '../../components/index.js';
import { messageOf } from '../../errors.js';
import { objectPath } from '../../kube/paths.js';
import type { Manifest } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { NAMESPACE } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import type { Session } from '../change-cluster.js';

/** Does the work of each component that is down and has a stand-in, until the function that it gives is called. */
export async function startStandIns(session: Session, settings: Settings): Promise<() => Promise<unknown>> {
  const { client, report } = session;
  const end = new AbortController();
  const run = { client, signal: anySignal(session.signal, end.signal), warn: (text: string) => report.warn(text) };
  const running: Promise<void>[] = [];
  for (const one of wantedComponents(settings)) {
    const [workload] = workloadsOf([one], releaseNamed(settings.release));
    if (!one.standIn || !workload) continue;
    const { name } = workload;
    const live = await client.find<Manifest>(
      objectPath({ apiVersion: 'apps/v1', kind: 'Deployment', namespace: NAMESPACE, name }),
    );
    if (live && whyNotReady(live) === undefined) continue;
    const complain = (error: unknown): void => report.warn(`Cannot do the work of ${name}: ${messageOf(error)}`);
    running.push(one.standIn(run, settings).catch(complain));
  }
  return () => {
    end.abort();
    return Promise.all(running);
  };
}
