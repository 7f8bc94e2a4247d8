// Before 1.16 a server answers an apply with 415. Here the proxy gives that answer, and a real server all the others.
import { expect, test } from '@jest/globals';
import type { ProxiedRequest } from '../support/fault-proxy/index.js';
import { useFaultRig } from '../support/fault-proxy/rig.js';
import { MANAGER } from '../support/fleet.js';
import { MANAGER_NAME } from '../support/release-line.js';
import { succeeded } from '../support/yurtctl.js';

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a']);

const isApply = ({ method, query }: ProxiedRequest) => method === 'PATCH' && query.has('force');
const isOfManager = ({ isWrite, body }: ProxiedRequest) =>
  isWrite && body?.kind === 'Deployment' && body.metadata.name === MANAGER_NAME;
const withoutApply = (request: ProxiedRequest) => isApply(request) && { status: 415 };
const managerImage = async () => (await rig.fleet.api.get(MANAGER)).spec.template.spec.containers[0].image;

/** Gives each write, with the status that it got. */
async function writesOf(...args: string[]) {
  rig.proxy.requests = [];
  succeeded(await rig.launch(...args).result());
  const describe = (request: ProxiedRequest) => (isApply(request) ? 'apply' : `${request.method} ${request.status}`);
  const all = rig.proxy.requests.filter(({ isWrite }) => isWrite);
  return { all, manager: all.filter(isOfManager).map(describe) };
}

test('with no server-side apply, objects are created, left alone, patched beside the fields of others, and removed', async () => {
  const { fleet, proxy } = rig;
  const before = await fleet.snapshot();
  proxy.rule = withoutApply;
  expect((await writesOf('convert')).manager).toEqual(['apply', 'PATCH 404', 'POST 201']);
  expect((await writesOf('convert')).all).toEqual([]);

  await fleet.api.patch(MANAGER, { metadata: { labels: { team: 'theirs' } } });
  const changed = await writesOf('convert', `--${MANAGER_NAME}-image=example.test/manager:2`);
  expect([changed.manager, await managerImage()]).toEqual([['apply', 'PATCH 200'], 'example.test/manager:2']);
  expect((await fleet.api.get(MANAGER)).metadata.labels.team).toBe('theirs');

  await writesOf('revert');
  expect(await fleet.snapshot()).toEqual(before);
});

test('an object that appears between the patch and the creation is patched', async () => {
  await rig.fleet.run('revert');
  rig.proxy.rule = async (request) => {
    if (request.method === 'POST' && isOfManager(request)) {
      const theirs = structuredClone(request.body);
      theirs.spec.template.spec.containers[0].image = 'example.test/manager:1';
      await rig.fleet.create(theirs);
    }
    return withoutApply(request);
  };
  const { manager } = await writesOf('convert', `--${MANAGER_NAME}-image=example.test/manager:2`);
  expect(manager).toEqual(['apply', 'PATCH 404', 'POST 409', 'PATCH 200']);
  expect(await managerImage()).toBe('example.test/manager:2');
});

test('an apply that is refused for another cause does not fall back', async () => {
  await rig.fleet.run('revert');
  rig.proxy.rule = (request) => isOfManager(request) && isApply(request) && { status: 403 };
  const { code, json } = await rig.launch('convert').result();
  expect([code, json.error.code, await rig.fleet.api.tryGet(MANAGER)]).toEqual([1, 'Forbidden', undefined]);
});
