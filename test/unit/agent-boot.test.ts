import { describe, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { refuseWhileSilent } from '../../src/agent/hub/reconnect.js';
import { networkInTheMaking } from '../../src/agent/processes.js';
import { heldUntil } from '../../src/agent/proxy/servers.js';
import type { Json } from '../support/control-plane/index.js';

describe("the hub's first tries", () => {
  /** The hub serves once it has been refused, unless the link answers after all. Gives what was done to the host. */
  async function boot(link: 'prompt' | 'slow' | 'silent' | 'mute'): Promise<string[]> {
    const done: string[] = [];
    let onRefusal: () => void;
    const refused = new Promise<void>((resolve) => (onRefusal = resolve));
    const run: Json = async ([program, verb]: string[], input = '') => {
      if (program === 'nft') done.push(verb === 'delete' ? 'lifted' : `refused ${/[\d.]{7,}/.exec(input)}`);
      if (program === 'ss') done.push('ended');
      if (program === 'nft') onRefusal();
      const errorText = program === 'curl' && link === 'mute' ? 'curl: (28) timed out' : '';
      return { isOk: true, errorText, stdout: '192.0.2.1 STREAM api.test\n192.0.2.1 DGRAM\n' };
    };
    const knock = async () => {
      if (link === 'slow' || link === 'silent') await refused;
      return link === 'silent' ? ('refused' as const) : ('open' as const);
    };
    let looks = 0;
    const hubServes = async () => done.length > 1 && (link !== 'slow' || ++looks > 1);
    await refuseWhileSilent(
      'https://api.test:6443',
      { run, log: () => done.push('from its cache') },
      { knock, hubServes },
    );
    return done;
  }

  test.each([
    ['prompt', []],
    ['slow', ['ended', 'refused 192.0.2.1', 'lifted']],
    ['silent', ['ended', 'refused 192.0.2.1', 'lifted', 'from its cache']],
    ['mute', ['ended', 'refused 192.0.2.1', 'lifted', 'from its cache']],
  ] as const)('on a link that is %s', async (link, wanted) => expect(await boot(link)).toEqual(wanted));
});

test('requests are held until the release, in order, but for those whose client has gone', async () => {
  const handled: string[] = [];
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const handle = heldUntil(released, ({ url }) => handled.push(url!));
  const ask = (url: string, destroyed = false) => handle({ url, socket: { destroyed } } as Json, {} as Json);
  ask('first');
  ask('gone', true);
  ask('second');
  expect(handled).toEqual([]);
  release();
  await sleep(0);
  ask('later');
  expect(handled).toEqual(['first', 'second', 'later']);
});

(process.platform === 'linux' ? test : test.skip)("only the runtime's child names a pod's network", async () => {
  const env = { ...process.env, CNI_COMMAND: 'ADD', CNI_NETNS: '/run/netns/a', CNI_ARGS: 'A=1;K8S_POD_UID=u1' };
  const plugin = spawn('cat', { env });
  // The event 'spawn' comes before the kernel has set up the new program's environment.
  plugin.stdin.write('\n');
  await once(plugin.stdout, 'data');
  try {
    expect([
      networkInTheMaking('u1', process.pid),
      networkInTheMaking('u', process.pid),
      networkInTheMaking('u1', process.ppid),
    ]).toEqual(['/run/netns/a', undefined, undefined]);
  } finally {
    plugin.kill();
  }
});
