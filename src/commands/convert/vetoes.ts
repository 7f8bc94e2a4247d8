import { wantedComponents } from '../../components/index.js';
import type { KubeReader } from '../../kube/client.js';
import type { Settings } from '../../settings/core.js';

/** Of the components that this run would turn on, leaves out those that cannot work here. Gives the flags for that. */
export async function vetoesOf(
  reader: KubeReader,
  { chosen, recorded, given }: { chosen: Settings; recorded?: Settings; given: Partial<Settings> },
): Promise<{ given: Partial<Settings>; warnings: string[] }> {
  const running = recorded ? wantedComponents(recorded) : [];
  const starting = wantedComponents(chosen).filter((one) => !running.includes(one));
  const vetoes = await Promise.all(starting.map(async ({ veto }) => veto?.(reader, given)));
  return {
    given: vetoes.reduce((flags, veto) => ({ ...flags, ...veto?.instead }), given),
    warnings: vetoes.flatMap((veto) => veto?.warning ?? []),
  };
}
