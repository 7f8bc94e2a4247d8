import { posix } from 'node:path';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { usageError } from '../../errors.js';
import { plainArguments } from '../../flags/arguments.js';
import { repeated, value } from '../../flags/flag.js';
import { ANY_TEXT, badValue, textThat } from '../../flags/forms.js';
import type { KubeClient } from '../../kube/client.js';
import type { PodSpec } from '../../kube/types.js';
import { isUrl } from '../../names.js';
import { EVACUATION, EVACUATOR } from '../../releases/keys.js';
import { argsOf, flagValuesOf, podOf } from '../../settings/recovery.js';
import { defineSetting } from '../../settings/setting.js';
import { component, type SettingsWith } from '../component.js';
import { programValues } from '../pod-program.js';
import { EVACUATION_FLAGS, evacuationOptions, NOTICE_HEADER, noticeOf } from './flags.js';
import { clearMarks } from './marks.js';

const NOTICE_MOUNT = '/notice';
const FIRST_MINOR_WITH_POLICIES = 30;

const OWN_SETTINGS = {
  terminationNotice: defineSetting(
    value(
      'termination-notice',
      "Evacuate an edge node whenever this file exists on it, or this URL gives it a notice. '' removes that",
      ANY_TEXT,
    ),
    '',
    { recover: (objects) => noticeIn(podOf(objects, EVACUATOR)) },
  ),
  noticeHeaders: defineSetting(NOTICE_HEADER, [], {
    joiner: ', ',
    recover: (objects) => flagValuesOf(podOf(objects, EVACUATOR), '--notice-header'),
  }),
  evacuateArgs: defineSetting(
    repeated(
      'evacuate-arg',
      "One more flag of evacuate, as --evacuate-arg=--within=5m; repeatable. '' clears those recorded",
      textThat(/^--/, 'Give one flag, as --evacuate-arg=--NAME=VALUE.'),
    ),
    [],
    {
      recover: (objects) =>
        argsOf(podOf(objects, EVACUATOR)).filter((arg) => !/^--(on-notice=|notice-header=|cordon$)/.test(arg)),
    },
  ),
};
type EvacuatorSettings = SettingsWith<typeof OWN_SETTINGS>;

export const evacuator = component<EvacuatorSettings>({
  rank: 60,
  settings: OWN_SETTINGS,
  isWanted: ({ terminationNotice }) => terminationNotice !== '',
  render({ settings: { terminationNotice: notice, noticeHeaders, evacuateArgs }, layout, templates }) {
    const noticeArgs = isUrl(notice)
      ? [`--on-notice=${notice}`, ...noticeHeaders.map((header) => `--notice-header=${header}`)]
      : [`--on-notice=${posix.join(NOTICE_MOUNT, posix.basename(notice))}`];
    const taint = taintIn(evacuateArgs);
    const isCordoned = taint !== undefined && layout.serverMinor < FIRST_MINOR_WITH_POLICIES;
    return templates(['add-ons/evacuator'], {
      ...programValues('evacuator'),
      args: [...noticeArgs, ...evacuateArgs, ...(isCordoned ? ['--cordon'] : [])],
      noticeFolder: isUrl(notice) ? '' : posix.dirname(notice),
      taintRule: taint !== undefined && !isCordoned && keepsOtherTaints(taint),
    });
  },
  workloads: () => [{ name: EVACUATOR, image: 'nodejs', on: 'edge' }],
  warnings: ({ settings: { terminationNotice, evacuateArgs }, steps }) => [
    evacuateArgs.length > 0 && !terminationNotice && '--evacuate-arg has no effect without --termination-notice.',
    argsOf(
      podOf(
        steps.flatMap(({ desired }) => desired ?? []),
        EVACUATOR,
      ),
    ).includes('--cordon') &&
      evacuateArgs.some((arg) => arg.startsWith('--taint=')) &&
      `Before Kubernetes 1.${FIRST_MINOR_WITH_POLICIES} a notice cordons the node and sets no taint, since a token for that could change any Node.`,
  ],
});

/** Whether a Node may have marks that the evacuator's pod set. Nothing else takes them off once that pod is gone. */
export const mayHaveNoticeMarks = ({ annotations }: NodeInfo): boolean => EVACUATION in annotations;

export async function clearNoticeMarks(client: KubeClient, node: NodeInfo): Promise<void> {
  await clearMarks(client, node, ['notice']);
}

/** Returns the key of the taint that marks the node, or undefined if the mark is an annotation. */
function taintIn(evacuateArgs: readonly string[]): string | undefined {
  return evacuationOptions(plainArguments(evacuateArgs, EVACUATION_FLAGS), 'any').mark.taint?.key;
}

/** Returns a CEL rule that lets only this taint change. A taint's key has no quote, so it needs no escaping. */
function keepsOtherTaints(key: string): string {
  const others = (node: string): string => `${node}.spec.?taints.orValue([]).filter(taint, taint.key != '${key}')`;
  return `${others('object')} == ${others('oldObject')}`;
}

/** Refuses settings that the DaemonSet's pods would refuse, before they reach a thousand nodes. */
export function validateEvacuatorSettings(given: Partial<EvacuatorSettings>): Partial<EvacuatorSettings> {
  const { terminationNotice: notice, noticeHeaders, evacuateArgs = [] } = given;
  if (noticeHeaders?.some((header) => /^@|^[^:]*(authorization|token|secret|key|cookie)/i.test(header))) {
    throw usageError(
      '--notice-header cannot carry a secret here: every node can read what convert records',
      'Use a notice file, written by a program that holds the secret.',
    );
  }
  noticeOf('termination-notice', notice || undefined, noticeHeaders);
  if (notice && !isUrl(notice) && !hasFolderOfItsOwn(notice)) {
    const hint = 'Give a URL, or the full path of a file in a folder of its own, such as /run/ups/on-battery.';
    throw badValue('termination-notice', notice, hint);
  }
  for (const arg of evacuateArgs) plainArguments([arg], EVACUATION_FLAGS);
  evacuationOptions(plainArguments(evacuateArgs, EVACUATION_FLAGS), 'any');
  // Headers belong to their URL, so a new URL does not inherit them.
  return notice === undefined ? given : { noticeHeaders: [], ...given };
}

function hasFolderOfItsOwn(path: string): boolean {
  return /^(?!\/var\/(run|lib)\/[^/]+$)(\/[^/]+){3,}$/.test(path) && !/\/\.\.?(\/|$)/.test(path);
}

function noticeIn(pod: PodSpec | undefined): string {
  const [source = ''] = flagValuesOf(pod, '--on-notice');
  const folder = pod?.volumes?.find(({ name }) => name === 'notice')?.hostPath?.path;
  return folder === undefined || isUrl(source) ? source : posix.join(folder, posix.basename(source));
}
