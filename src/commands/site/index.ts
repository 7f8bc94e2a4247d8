import { GLOBAL_FLAGS } from '../../cli/command-spec.js';
import type { Command } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';
import { containersOf, defaultContainerOf } from '../../cluster/pods/images.js';
import { Refusal, usageError } from '../../errors.js';
import { BUNDLE_FILE, bundleOptionsOf, CONTAINER_FLAGS, EXTENT_FLAGS } from '../../servant/log-collector/flags.js';
import { printableLog } from '../../terminal.js';
import { quoted } from '../../text.js';
import { restartPod, runsOf } from './containers.js';
import { askAgent, nameOfPod, openThisHost, podNamed, readPart } from './host.js';
import { siteStatusLines } from './screen.js';
import { podsOf, readSiteStatus } from './status.js';

const NOTE = 'Run it as root on a converted host. It needs no kubeconfig and no uplink.';
const POD = { usage: 'POD', most: 1 };
const LOG_FLAGS = { ...CONTAINER_FLAGS, ...EXTENT_FLAGS };
const BUNDLE_FLAGS = { file: BUNDLE_FILE, ...EXTENT_FLAGS };

const statusCommand: Command = {
  name: 'site status',
  spellings: ['site status', 'site'],
  summary: 'On a box: show its uplink, peers, pods and Services, and what to do',
  note: NOTE,
  strayHint: 'After site comes status, logs, restart or bundle. ',
  examples: [['', 'One screen, to read out over the phone']],
  async run(call) {
    const status = await readSiteStatus(openThisHost(call));
    return call.report(status, siteStatusLines(status, call.screen, call.args.read(GLOBAL_FLAGS.verbosity) > 0));
  },
};

const logsCommand: Command = {
  name: 'site logs',
  operands: POD,
  summary: "On a box: print a pod's log",
  note: `${NOTE} The start of a pod's name is enough.`,
  groups: { Options: LOG_FLAGS },
  examples: [['till --tail 20', 'The last lines']],
  async run(call) {
    const { container, previous, ...extent } = call.args.readAll(LOG_FLAGS);
    const host = openThisHost(call);
    const pod = podNamed(host, call.args.words[0]);
    const names = containersOf(pod).map(({ name }) => name);
    const name = container ?? defaultContainerOf(pod);
    if (!names.includes(name))
      throw usageError(`${nameOfPod(pod)} has no container ${quoted(name)}`, `Use one of: ${names.join(', ')}.`);
    const id = runsOf(pod, name)[previous ? 1 : 0];
    if (id === undefined) {
      const message = `This host has no ${previous ? 'earlier ' : ''}log of ${name} in ${nameOfPod(pod)}`;
      throw new Refusal('NoLog', message, 'If it never started, `journalctl -u kubelet` says why.');
    }
    call.ignoreFormat();
    await call.write(printableLog(await readPart(host, ['container', id], extent)));
    return EXIT.ok;
  },
};

const restartCommand: Command = {
  name: 'site restart',
  operands: POD,
  summary: "On a box: restart a pod's containers, at the same address",
  note: `${NOTE} They get SIGTERM and their grace period, but no preStop hook.`,
  examples: [['till', "The start of a pod's name is enough"]],
  async run(call) {
    const host = openThisHost(call);
    const pod = podNamed(host, call.args.words[0]);
    await restartPod(host, pod, call.log, call.io.trapSignals());
    const { name, address } = podsOf(host, await askAgent()).find((one) => one.name === nameOfPod(pod)) ?? {};
    return call.report({ pod: name, address }, [`${nameOfPod(pod)} runs again${address ? `, at ${address}` : ''}.`]);
  },
};

const bundleCommand: Command = {
  name: 'site bundle',
  summary: 'On a box: collect its state and logs in one file, without secrets',
  note: NOTE,
  groups: { Options: BUNDLE_FLAGS },
  examples: [['--output-file /media/stick/store-7.tar.gz', 'Onto a USB stick']],
  async run(call) {
    const { file, ...extent } = bundleOptionsOf(call.args.readAll(BUNDLE_FLAGS));
    const host = openThisHost(call);
    const gaps = await (await import('./bundle.js')).writeSiteBundle(host, file, extent, call.screen);
    // Flush the file, since a USB stick may be pulled out at once.
    await host.run(['sync', '-f', '--', file]);
    const lacks = gaps.map(({ what, message }) => `It lacks ${what}: ${message}`);
    return call.report({ file, gaps }, [...lacks, `Wrote ${file}. Look through it before you share it.`]);
  },
};

export const SITE_COMMANDS = [statusCommand, logsCommand, restartCommand, bundleCommand];
