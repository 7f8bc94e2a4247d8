import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { writeFileSync } from 'node:fs';
import { addressesIn, AddressRecords } from '../../src/agent/addresses/records.js';
import { answerIpam } from '../../src/agent/calico/ipam.js';
import { CalicoLists } from '../../src/agent/calico/lists.js';
import { nameRules } from '../../src/agent/dns/rules.js';
import { AgentFront, TOKEN_FILES, tokenOf } from '../support/agent-front.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();

describe("Calico's requests", () => {
  const CALICO = '/apis/crd.projectcalico.org/v1';
  const [POD, FIRST_READ] = ['/api/v1/namespaces/shop/pods/till', `${CALICO}/clusterinformations/default`];
  const NODE_TOKEN = tokenOf('calico-node');
  let agent: AgentFront, state: string;

  const call = (token: string, path: string, method = 'GET', userAgent = 'Go-http-client/2.0') =>
    agent.call(agent.ports.clients, {
      ...{ path, method },
      headers: { authorization: `Bearer ${token}`, 'user-agent': userAgent },
    });
  const givePlugin = (token: string) => writeFileSync(`${state}/calico-kubeconfig`, `  user:\n    token: ${token}\n`);

  beforeEach(async () => {
    agent = await new AgentFront().start({ kubelet: folder(TOKEN_FILES), state: (state = folder()), memory: folder() });
    await call(NODE_TOKEN, `${CALICO}/ippools`);
  });
  afterEach(() => agent.stop());

  test("calico-node's and the plugin's reads share one cache, and no other pod's or token's do", async () => {
    givePlugin('plugin');
    const answers = [
      await call(NODE_TOKEN, `${CALICO}/ippools`),
      await call('plugin', POD),
      await call('plugin', `${CALICO}/ipamblocks/a`),
      await call('plugin', '/api/v1/namespaces/shop/configmaps/a'),
      await call('another', POD),
      await call(tokenOf('monitor'), '/api/v1/nodes'),
    ];
    expect(answers.map(({ body }) => body.cache)).toEqual(['calico-node', 'calico-node', '', '', '', 'Go-http-client']);
    expect(answers[1].body.as).toBe('Bearer plugin');
  });

  test.each([
    ['PUT', 'ipamblocks/a'],
    ['POST', 'ipamblocks'],
    ['POST', 'ipamhandles'],
    ['PUT', 'blockaffinities/a'],
  ])('%s of %s succeeds only at the API server', async (method, resource) => {
    expect((await call(NODE_TOKEN, `${CALICO}/${resource}`, method)).status).toBe(200);
    agent.isOnline = false;
    expect((await call(NODE_TOKEN, `${CALICO}/${resource}`, method)).status).toBe(503);
  });

  test('offline, a list of policies that the hub lacks is an error, and not an API that is missing', async () => {
    agent.isOnline = false;
    expect((await call(NODE_TOKEN, '/apis/networking.k8s.io/v1/networkpolicies')).status).toBe(503);
  });

  test('offline, the plugin gets a token, and starts no pod before Felix, which is not held up itself', async () => {
    [agent.isOnline, agent.isFelixReady] = [false, false];
    const path = '/api/v1/namespaces/shop/serviceaccounts/calico-cni-plugin/token';
    const { token } = (await call(NODE_TOKEN, path, 'POST', 'install/v0')).body.status;
    givePlugin(token);
    const statuses = async () => [(await call(token, FIRST_READ)).status, (await call(NODE_TOKEN, FIRST_READ)).status];
    expect(await statuses()).toEqual([503, 200]);
    agent.isFelixReady = true;
    expect(await statuses()).toEqual([200, 200]);
    agent.isOnline = true;
    expect((await call(token, POD)).body.as).toBe(`Bearer ${NODE_TOKEN}`);
  });
});

test('Felix lists again, once, what it began to watch before the hub cached for it', () => {
  let isCaching = false;
  const lists = new CalicoLists(() => isCaching);
  const ask = (search: string) => {
    const request: Json = { method: 'GET', headers: { 'user-agent': 'calico-node/v0' } };
    const response: Json = { on: () => response, destroy: () => (response.isEnded = true), end() {} };
    response.writeHead = (status: number) => Object.assign(response, { status });
    lists.answers(request, response, '/api/v1/pods', new URLSearchParams(search));
    return Object.assign(response, { url: request.url });
  };
  expect(ask('limit=500&resourceVersion=0').url).toBe('/api/v1/pods?resourceVersion=0');
  const early = ask('watch=true');
  lists.look();
  expect([early.status, early.isEnded]).toEqual([undefined, undefined]);
  isCaching = true;
  lists.look();
  expect([early.isEnded, ask('watch=true').status, ask('watch=true').status]).toEqual([true, 410, undefined]);
});

describe("Calico's IPAM", () => {
  const BLOCK = 'calico-node/ipamblocks.v1.crd.projectcalico.org/10-244-5-64-30';

  function ipam(remembered: Record<string, string>, free: string[] = []) {
    const attributes = ['aa', 'bb'].map((pod) => ({ secondary: { namespace: 'shop', pod } }));
    const spec = { cidr: '10.244.5.64/30', allocations: [null, 0, 1, null], attributes };
    const [records, cache] = [
      new AddressRecords(folder(remembered), 'now'),
      folder({ [BLOCK]: JSON.stringify({ spec }) }),
    ];
    const handles: string[] = [];
    const callPlugin = (_: string, sandbox: string) => {
      handles.push(sandbox);
      return JSON.stringify({ ips: [{ address: `${free.shift()}/26` }] });
    };
    const ask = (command: string, pod: string, sandbox: string, isOnline: boolean) => {
      const args = `K8S_POD_NAMESPACE=shop;K8S_POD_NAME=${pod};K8S_POD_UID=${pod}`;
      const env = { CNI_COMMAND: command, CNI_CONTAINERID: sandbox, CNI_IFNAME: 'eth0', CNI_ARGS: args };
      const answer = answerIpam({ config: '{}', env }, { callPlugin, isOnline, records, cache });
      return answer && addressesIn(JSON.parse(answer));
    };
    return { ask, handles };
  }

  test('offline, a pod keeps its allocation through a boot, and through the end of its sandbox', () => {
    const { ask, handles } = ipam({ aa: 'before s1 10.244.5.65', bb: 'now s2 10.244.5.66' });
    expect([ask('DEL', 'aa', 's1', false), ask('ADD', 'aa', 's3', false)]).toEqual([[], ['10.244.5.65']]);
    expect(ask('ADD', 'bb', 's4', false)).toBeUndefined();
    expect([ask('DEL', 'bb', 's2', false), ask('ADD', 'bb', 's4', false), handles]).toEqual([[], ['10.244.5.66'], []]);
  });

  test.each([
    ['has none', {}],
    ['had one that is free now', { aa: 'before s1 10.244.5.64' }],
    ["had one that is another pod's now", { aa: 'before s1 10.244.5.66' }],
    ['had one of a block that is gone', { aa: 'before s1 10.244.9.65' }],
  ])('offline, a pod that %s gets no address', (_, remembered) => {
    expect(ipam(remembered).ask('ADD', 'aa', 's3', false)).toBeUndefined();
  });

  test('an address whose release was begun online is not given back, whatever the cache says', () => {
    const { ask } = ipam({ aa: 'before s1 10.244.5.65' });
    expect([ask('DEL', 'aa', 's1', true), ask('ADD', 'aa', 's3', false)]).toEqual([undefined, undefined]);
  });

  test("online, the removal of a former sandbox releases nothing, and that of the pod's own does", () => {
    const { ask } = ipam({ aa: 'now s3 10.244.5.65' });
    expect([ask('DEL', 'aa', 's1', true), ask('DEL', 'aa', 's3', true)]).toEqual([[], undefined]);
  });

  test('online, a new pod is led past an address that Calico has freed while its pod still runs', () => {
    const { ask, handles } = ipam({ bb: 'now s2 10.244.5.66' }, ['10.244.5.66', '10.244.5.67']);
    expect([ask('ADD', 'cc', 's5', true), handles]).toEqual([['10.244.5.67'], ['s5', 's5-1']]);
  });
});

test("policies see a query to local DNS as one to a pod of the cluster's, in each family that has one", () => {
  const pairs = [
    { from: '10.96.0.10', to: '10.244.1.2' },
    { from: 'fd00:96::a', to: 'fd00:1::2' },
  ];
  const tables = nameRules({ pairs, port: 53, probe: '' }, ['not; an address', '10.244.0.7']);
  expect(Object.values(tables).map((text) => text!.match(/(?<=daddr set )\S+/g))).toEqual([
    ['10.244.0.7', '10.244.1.2'],
    ['fd00:1::2'],
  ]);
});
