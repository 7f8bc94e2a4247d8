import { createHmac, hash, randomBytes } from 'node:crypto';
import * as v from 'valibot';
import type { Pod } from '../../kube/types.js';
import { parseJson } from '../../stored.js';
import { isoSeconds } from '../../text.js';
import type { HubCache } from '../cache/files.js';
import { StateFile } from '../state-file.js';
import { readText } from '../system.js';
import { tokenSpecIn } from './token-request.js';

// With so short a lifetime the kubelet asks again at each pod sync, and gets a real token soon after an outage.
const OFFLINE_LIFE_MS = 60_000;
const MOST_REMEMBERED = 256;
const HEADER = Buffer.from('{"alg":"HS256","typ":"JWT"}').toString('base64url');

const name = v.pipe(v.string(), v.regex(/^\w[\w.-]*$/));
const claims = v.object({ 'kubernetes.io': v.object({ namespace: name, pod: v.object({ name }) }) });

/** A pod of this node that has shown its token. */
export interface Caller {
  /** Its ServiceAccount, as NAMESPACE/NAME. */
  account: string;
  namespace: string;
  priority: number;
  /** The token to send to the API server for this pod. */
  token: string;
  /** Whether the pod presented a placeholder token, which the agent issued offline. */
  hasPlaceholder: boolean;
}

export const accountOf = ({ metadata, spec }: Pod): string =>
  `${metadata.namespace ?? ''}/${spec?.serviceAccountName ?? 'default'}`;

export const userOf = (account: string): string => `system:serviceaccount:${account.replace('/', ':')}`;

/** Builds the response to a TokenRequest while the API server is unreachable. */
export function offlineTokenAnswer(token: string, spec: object = {}): object {
  return {
    ...{ apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest' },
    spec: { expirationSeconds: 3600, ...spec },
    status: { token, expirationTimestamp: isoSeconds(Date.now() + OFFLINE_LIFE_MS) },
  };
}

/** Identifies a pod by its token, with no API server: the kubelet keeps each in the pod's volume. */
export class PodTokens {
  /** Signs placeholder tokens. Like the pods' token volumes, it lasts until the next boot. */
  private readonly key: string;
  /**
   * The digests of tokens that were found in their volume. A client goes on with one for a while after it is replaced.
   */
  private readonly seen = new Set<string>();

  constructor(
    private readonly cache: Pick<HubCache, 'pod'>,
    private readonly kubeletRoot: string,
    memoryFolder: string,
  ) {
    const stateFile = new StateFile(`${memoryFolder}/token-key.json`, v.string());
    this.key = stateFile.read() ?? randomBytes(32).toString('hex');
    stateFile.write(this.key);
  }

  /** A token's claims only say where to look. The account is the one in the pod's spec. */
  callerOf(token: string): Caller | undefined {
    const said = v.safeParse(claims, parseJson(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()));
    if (!said.success) return undefined;
    const { namespace, pod: named } = said.output['kubernetes.io'];
    const pod = this.cache.pod(`${namespace}/${named.name}`);
    if (!pod) return undefined;
    // Digests are compared, so that the time taken tells nothing of the token.
    const digestOf = (text: string): string => hash('sha256', `${pod.metadata.uid ?? ''} ${text}`);
    const [digest, current] = [digestOf(token), this.inVolumes(pod)];
    const hasPlaceholder = digest === digestOf(this.placeholderFor(pod));
    if (current.map(digestOf).includes(digest)) this.remember(digest);
    else if (!hasPlaceholder && !this.seen.has(digest)) return undefined;
    return {
      ...{ account: accountOf(pod), namespace, priority: pod.spec?.priority ?? 0, hasPlaceholder },
      token: hasPlaceholder ? (current[0] ?? token) : token,
    };
  }

  /** A pod keeps the token that it has, as on a plain node. After a boot it gets one that only this agent accepts. */
  answerOffline(namespace: string, request: Buffer): object | undefined {
    const { audiences, boundObjectRef: bound } = tokenSpecIn(request);
    const pod = this.cache.pod(`${namespace}/${bound?.name ?? ''}`);
    if (!pod || pod.metadata.uid !== bound?.uid) return undefined;
    const audience = audiences?.[0] ?? '';
    const [token = this.placeholderFor(pod, audience)] = this.inVolumes(pod, audience);
    return offlineTokenAnswer(token, { audiences, boundObjectRef: { apiVersion: 'v1', kind: 'Pod', ...bound } });
  }

  /** Returns the tokens in the pod's projected volumes. An empty audience selects those for the API server. */
  private inVolumes({ metadata, spec }: Pod, audience = ''): string[] {
    const folder = `${this.kubeletRoot}/pods/${metadata.uid ?? ''}/volumes/kubernetes.io~projected`;
    return (spec?.volumes ?? []).flatMap(({ name, projected }) =>
      (projected?.sources ?? []).flatMap(({ serviceAccountToken: source }) =>
        source && (source.audience ?? '') === audience ? readText(`${folder}/${name}/${source.path}`) || [] : [],
      ),
    );
  }

  private placeholderFor(pod: Pod, audience = ''): string {
    const { namespace, name, uid } = pod.metadata;
    const sub = userOf(accountOf(pod));
    const payload = { iss: 'yurtctl', sub, aud: [audience], 'kubernetes.io': { namespace, pod: { name, uid } } };
    const signed = `${HEADER}.${Buffer.from(JSON.stringify(payload)).toString('base64url')}`;
    return `${signed}.${createHmac('sha256', this.key).update(signed).digest('base64url')}`;
  }

  private remember(digest: string): void {
    this.seen.delete(digest);
    const [oldest = ''] = this.seen.add(digest);
    if (this.seen.size > MOST_REMEMBERED) this.seen.delete(oldest);
  }
}
