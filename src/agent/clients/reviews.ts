import type { OutgoingHttpHeaders } from 'node:http';
import { attributesOf, type Permission } from '../../kube/rbac.js';
import type { PolicyRule } from '../../kube/types.js';
import type { AskHub } from '../hub/client.js';

/** `refused`: the API server rejects the token. `silent`: no verdict came from the API server. */
type Outcome<T> = T | 'refused' | 'silent';

/** Asks the API server what a client may do, with that client's own headers. Every user may ask that. */
export class Reviews {
  constructor(private readonly ask: AskHub) {}

  access(headers: OutgoingHttpHeaders, need: Permission): Promise<Outcome<{ allowed?: boolean }>> {
    return this.review('SelfSubjectAccessReview', headers, attributesOf(need));
  }

  /** Returns the token's rules in a namespace or, if that is empty, its cluster-wide rules. */
  rules(token: string, namespace: string): Promise<Outcome<{ resourceRules?: PolicyRule[] | null }>> {
    // The review needs a namespace, and none can have this name.
    return this.review('SelfSubjectRulesReview', { authorization: `Bearer ${token}` }, { namespace: namespace || '-' });
  }

  private async review<T>(kind: string, headers: OutgoingHttpHeaders, spec: object): Promise<Outcome<T>> {
    const answer = await this.ask({
      ...{ method: 'POST', path: `/apis/authorization.k8s.io/v1/${kind.toLowerCase()}s` },
      headers: { ...headers, 'content-type': 'application/json' },
      body: JSON.stringify({ apiVersion: 'authorization.k8s.io/v1', kind, spec }),
    }).catch(() => undefined);
    if (!answer?.isFromCloud) return 'silent';
    if (answer.status === 201) return (JSON.parse(answer.body.toString()) as { status: T }).status;
    // A 403 means that the client may not impersonate the user that it names.
    return answer.status === 401 ? 'refused' : answer.status === 403 ? ({} as T) : 'silent';
  }
}
