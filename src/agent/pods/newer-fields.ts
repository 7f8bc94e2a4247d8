import * as v from 'valibot';
import { objectPath } from '../../kube/paths.js';
import type { Pod } from '../../kube/types.js';
import type { HubCache } from '../cache/files.js';
import type { AskHub } from '../hub/client.js';
import { StateFile } from '../state-file.js';

/** The hub caches a pod through the types of this Kubernetes 1.N. */
const NEWEST_MINOR_OF_HUB = 34;

/** The spec fields that the hub dropped, by pod uid. */
const stored = v.record(v.string(), v.object({ generation: v.optional(v.number()), spec: v.unknown() }));

const isComposite = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

/** What `whole` has and `cached` lacks, in the shape of `whole`, with lists keyed by index. */
function missingFrom(cached: unknown, whole: unknown): unknown {
  if (cached === undefined) return { value: whole };
  if (!isComposite(cached) || !isComposite(whole)) return undefined;
  const inner = Object.keys(whole).map((key) => [key, missingFrom(cached[key], whole[key])] as const);
  const found = inner.filter(([, missing]) => missing !== undefined);
  return found.length > 0 ? { fields: Object.fromEntries(found) } : undefined;
}

function withMissing(cached: unknown, missing: unknown): unknown {
  if (!isComposite(missing)) return cached;
  if (!isComposite(missing.fields) || !isComposite(cached)) return cached ?? missing.value;
  for (const [key, inner] of Object.entries(missing.fields)) cached[key] = withMissing(cached[key], inner);
  return cached;
}

/** Keeps the fields of pods' specs that are newer than the hub, which drops them from its cache. */
export class NewerFields {
  private readonly stateFile: StateFile<v.InferOutput<typeof stored>>;
  private known: v.InferOutput<typeof stored>;

  constructor(
    stateFolder: string,
    private readonly cache: Pick<HubCache, 'pods' | 'node'>,
    private readonly ask: AskHub,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/newer-fields.json`, stored);
    this.known = this.stateFile.read() ?? {};
  }

  /** Reads each pod once for each generation of its spec, and only under a kubelet that is newer than the hub. */
  async learn(): Promise<void> {
    const minor = Number(this.cache.node()?.status?.nodeInfo?.kubeletVersion.split('.')[1]);
    if (!(minor > NEWEST_MINOR_OF_HUB)) return;
    const current: typeof this.known = {};
    for (const pod of this.cache.pods()) {
      const { uid = '', generation } = pod.metadata;
      const before = this.known[uid];
      const found = before && before.generation === generation ? before : ((await this.read(pod)) ?? before);
      if (found) current[uid] = found;
    }
    this.stateFile.write((this.known = current));
  }

  /** Adds the dropped fields to `json`, a list of pods from the hub's cache. */
  restoreIn(json: string): string {
    if (!Object.values(this.known).some(({ spec }) => spec)) return json;
    const list = JSON.parse(json) as { items?: Pod[] | null };
    for (const { metadata, spec } of list.items ?? []) withMissing(spec, this.known[metadata.uid ?? '']?.spec);
    return JSON.stringify(list);
  }

  private async read({ metadata, spec }: Pod): Promise<NewerFields['known'][string] | undefined> {
    const { namespace, name, uid, generation } = metadata;
    const answer = await this.ask({ path: objectPath({ apiVersion: 'v1', kind: 'Pod', namespace, name }) });
    const live = answer.isFromCloud && answer.status === 200 ? (JSON.parse(answer.body.toString()) as Pod) : undefined;
    const isSame = live && live.metadata.uid === uid && live.metadata.generation === generation;
    return isSame ? { generation, spec: missingFrom(spec, live.spec) ?? null } : undefined;
  }
}
