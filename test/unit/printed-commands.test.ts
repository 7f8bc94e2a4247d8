// Whatever yurtctl or its manual tells a user to type must be accepted as it stands.
import { describe, expect, test } from '@jest/globals';
import { readdirSync, readFileSync } from 'node:fs';
import { COMMANDS, flagsOf, offersOf, parse } from '../support/commands.js';
import { runInProcess } from '../support/in-process.js';
import { linesInSources } from '../support/printed-commands/source.js';
import { linesInMarkdown, linesInProse, linesInShell, shellWords } from '../support/printed-commands/text.js';
import { complaintAbout, filledIn, sampleFor } from '../support/printed-commands/trial.js';
import { ROOT } from '../support/yurtctl.js';

/** What a command needs beside any flag, by `COMMAND`, or by `COMMAND --FLAG` where a flag needs more or less. */
const NEEDED: Record<string, string> = {
  token: 'create',
  drill: '--edge-nodes NODE',
  rollout: 'KIND/NAME',
  'rollout --detailed-exitcode': 'KIND/NAME --dry-run',
  pilot: 'promote',
  'pilot --detailed-exitcode': 'promote --dry-run',
  'convert --detailed-exitcode': '--dry-run',
  'revert --detailed-exitcode': '--dry-run',
  'convert --overwrite': '--filename FILE',
  'convert --pilot': '--edge-nodes NODE',
  'check --pilot': '--edge-nodes NODE',
  'drill --withhold-dhcp': '--edge-nodes NODE --reboot',
  'revert --reason': '--hold',
  hold: '--edge-nodes NODE --reason REASON',
  'hold --fleet': '--reason REASON',
  unhold: '--reason REASON',
  pool: 'create POOL',
  logs: 'NODE --pod POD',
  'logs --unit': 'NODE',
  evacuate: 'NODE',
  'evacuate --notice-header': 'NODE --on-notice URL',
  'convert --notice-header': '--termination-notice URL',
  'check --notice-header': '--termination-notice URL',
  'images --notice-header': '--termination-notice URL',
  'check rbac': 'KIND/NAME --needs NEEDS',
  'check rbac --needs': 'KIND/NAME',
  'check rbac --from-error': '',
  webhook: '--tls-cert-file FILE --tls-private-key-file FILE',
  init: '--pod-network-cidr RANGE --convert',
  join: 'ENDPOINT --token TOKEN --discovery-token-ca-cert-hash HASH',
};

const lineFor = (name: string, flag: string) =>
  filledIn(shellWords(`${name} ${NEEDED[`${name} --${flag}`] ?? NEEDED[name] ?? ''}`));
const helpOf = async (name = '') => (await runInProcess([...shellWords(name), '--help'])).stdout;

function filesIn(folder: string, ending: RegExp): Record<string, string> {
  const names = readdirSync(ROOT + folder, { recursive: folder !== '', encoding: 'utf8' });
  const paths = names.filter((name) => ending.test(name)).map((name) => folder + name);
  return Object.fromEntries(paths.map((path) => [path, readFileSync(ROOT + path, 'utf8')]));
}

async function complaintsAbout(linesByPlace: Record<string, string[][]>): Promise<string[]> {
  const complaints = new Set<string>();
  for (const [place, lines] of Object.entries(linesByPlace)) {
    for (const words of new Map(lines.map((line) => [line.join(' '), line])).values()) {
      const errorText = await complaintAbout(filledIn(words));
      if (errorText) complaints.add(`${place}: yurtctl ${words.join(' ')}\n${errorText}`);
    }
  }
  return [...complaints];
}

const mapValues = (texts: Record<string, string>, find: (text: string) => string[][]) =>
  Object.fromEntries(Object.entries(texts).map(([place, text]) => [place, find(text)]));

describe.each(COMMANDS)('$name', (command) => {
  const { name } = command;

  test('takes every flag in its help, in every form', async () => {
    const listed = [...(await helpOf(name)).matchAll(/^ {2,6}(?:-(\w), )?(--?([\w-]+)) /gm)];
    expect(listed.map(([, , , flag]) => flag).sort()).toEqual([...Object.keys(flagsOf(command)), 'help'].sort());

    for (const form of ['--help', '-h']) expect((await parse([...shellWords(name), form])).kind).toBe('print');
    const flags = listed
      .filter(([, , , flag]) => flag !== 'help')
      .map(([, short, long, flag]) => {
        const value = flagsOf(command)[flag].kind === 'switch' ? undefined : sampleFor(name, flag);
        const isAlone = !value || value === flagsOf(command)[flag].ifAlone;
        const formsOf = (it: string) => [isAlone ? [it] : [it, value], [`${it}=${value ?? true}`]];
        return { flag, value, forms: [long, short ? `-${short}` : long].flatMap(formsOf) };
      });
    // The parser takes all flags at once. The readers get each alone, since some exclude others.
    for (const index of flags[0].forms.keys()) {
      const invocation = await parse([...shellWords(name), ...flags.flatMap(({ forms }) => forms[index])]);
      const got = flags.map(({ flag }) => [flag, invocation.kind === 'run' && invocation.args.given(flag)]);
      expect(got).toEqual(flags.map(({ flag, value }) => [flag, [value ?? 'true']]));
    }
    for (const { flag, forms } of flags)
      expect([flag, await complaintAbout([...lineFor(name, flag), ...forms[2]])]).toEqual([flag, undefined]);
  });

  test('takes every value that completion offers, and has no choice that is not offered', async () => {
    for (const [flag, { kind }] of Object.entries(flagsOf(command))) {
      const values = offersOf(name, flag);
      if (kind === 'switch' || typeof values === 'string') continue;
      const complaintOf = (value: string) => complaintAbout([...lineFor(name, flag), `--${flag}=${value}`]);
      for (const value of values) expect([flag, await complaintOf(value)]).toEqual([flag, undefined]);
      const choices = /Use (?:one|any) of: (.*)\.$/.exec((await complaintOf('none-such')) ?? '')?.[1];
      if (choices) expect([flag, values.join(', ')]).toEqual([flag, choices]);
    }
  });
});

describe('every command line is whole and valid', () => {
  test('in the examples of help', async () => {
    for (const name of ['', ...COMMANDS.map((command) => command.name)]) {
      const lines = linesInShell((await helpOf(name)).split('Examples:')[1]);
      expect([lines.length > 0, await complaintsAbout({ [`${name} --help`]: lines })]).toEqual([true, []]);
    }
  });

  test.each([
    ['in hints', () => linesInSources(filesIn('src/', /\.ts$/)), 20],
    ['in templates', () => mapValues(filesIn('templates/', /\.(sh|yaml)$/), linesInProse), 1],
    ['in the manual', () => mapValues({ ...filesIn('', /\.md$/), ...filesIn('docs/', /\.md$/) }, linesInMarkdown), 20],
  ])('%s', async (_, find, fewest) => {
    const lines = find();
    expect(Object.values(lines).flat().length).toBeGreaterThanOrEqual(fewest);
    expect(await complaintsAbout(lines)).toEqual([]);
  });
});

describe('the search for command lines', () => {
  test.each([
    ["'Run `yurtctl convert --edge-nodes` for it'", '--edge-nodes needs a value'],
    ["'Run `yurtctl convert ' + '--edge-nodes` for it'", '--edge-nodes needs a value'],
    ["'Run `yurtctl evacuate` first'", "needs a node's name"],
    ["'Run `yurtctl init --convert`'", '--pod-network-cidr'],
    ["'As in `check rbac --needs get:nodes`'", '--needs is for a workload'],
    ['`Run \\`yurtctl revert --node-pool ${pool}\\``', 'Unknown flag'],
    ['`Afterwards, run: ${io.programName} evacuate ${node} --redo`', 'Unknown flag'],
    ["yurtctlLine('convert', '--restart-pods', 'some')", 'Invalid --restart-pods'],
    ["shellLine('yurtctl', 'convert', ...(isOne ? ['--edge-nodes'] : []))", 'needs a value'],
    ["const on = (verb, ...flags) => shellLine('yurtctl', verb, ...flags); on('revert', '-t')", 'Unknown flag'],
  ])('catches %s', async (source, expected) => {
    expect(await complaintsAbout(linesInSources({ 'a.ts': source }))).toEqual([expect.stringContaining(expected)]);
  });

  test.each([
    ['Use `yurtctl\nconvert --cloud-nodes`.', 'needs a value'],
    ['```sh\nyurtctl convert \\\n  --canary many # why\n```', 'Invalid --canary'],
    ['```\n$ sudo yurtctl reset --yes\n```', 'Unknown flag'],
    ['`yurtctl covert`', 'Unknown command'],
  ])('catches %j', async (page, expected) => {
    expect(await complaintsAbout({ 'a.md': linesInMarkdown(page) })).toEqual([expect.stringContaining(expected)]);
  });
});
