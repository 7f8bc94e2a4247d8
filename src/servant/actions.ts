import { releaseNamed } from '../releases/index.js';
import { hostPrograms } from '../releases/host-programs.js';
import type { Settings } from '../settings/core.js';
import { imageOf } from '../settings/images.js';
import { agentImageOf } from '../settings/site.js';
import { featureEnv } from './features.js';

interface ActionRecord {
  /** The opposite action, whose Job on the same node is deleted first. */
  undoes?: string;
  /** The action changes nothing, so its failure says nothing about the node's conversion. */
  isReadOnly?: boolean;
  /** The action runs no script, has its own Job template, and is abandoned if its node goes offline. */
  onlyPulls?: boolean;
  /** Whether the first attempt needs a bootstrap token. A servant can also ask for one. */
  needsToken?: (env: Task['env']) => boolean;
}

/** The servant's actions. What each does on the host is in templates/servant/action-NAME.sh. */
export const ACTIONS = {
  check: { isReadOnly: true },
  convert: { undoes: 'revert', needsToken: (env) => env.BOOTSTRAP_MODE === 'token' && !env.BOOTSTRAP_AS_NODE },
  revert: { undoes: 'convert' },
  drill: {},
  renew: {},
  pull: { isReadOnly: true, onlyPulls: true },
  'disable-node-controller': { undoes: 'enable-node-controller' },
  'enable-node-controller': { undoes: 'disable-node-controller' },
} satisfies Record<string, ActionRecord>;

export type Action = keyof typeof ACTIONS;

/** The Job of a newer yurtctl may have an action that this one does not know. */
export function actionNamed(name = ''): ActionRecord {
  return Object.hasOwn(ACTIONS, name) ? ACTIONS[name as Action] : {};
}

/** What a servant is to do on one node. A running Job is adopted only if its task is the same. */
export interface Task {
  action: Action;
  node: string;
  image: string;
  imagePullSecret: string;
  /** The script finds the Node.js of this image in /nodejs. */
  nodejsImage?: string;
  env: Record<string, string>;
  /** The digest of the programs that the servant installs on the host. */
  programs?: string;
  /** The other images to pull, each with a command or arguments that make its container exit at once. */
  pull?: {
    others: { name?: string; image: string; command?: string[]; args?: string[] }[];
    secrets: { name: string }[];
  };
}

/** The script gets `env` as its environment. The order of the keys is part of the task's digest. */
export function taskOf(action: Action, node: string, settings: Settings, env: Task['env'] = {}): Task {
  return { action, node, image: imageOf(settings, 'yurthub'), imagePullSecret: settings.imagePullSecret, env };
}

export function convertTask(settings: Settings, node: string, pool: string): Task {
  const release = releaseNamed(settings.release);
  const task = taskOf('convert', node, settings, {
    ...release.servantEnv,
    SERVER_ADDR: settings.serverAddr.join(','),
    BOOTSTRAP_MODE: settings.bootstrapMode,
    // One argument per line. The flag parser refuses control characters, so none can contain a line break.
    HUB_ARGS: [...release.hubArgs({ name: node, pool, namespace: settings.hubNamespace }), ...settings.hubArgs].join(
      '\n',
    ),
    ...featureEnv(settings),
    // yurtctl's approver accepts a certificate request for a node's name only from that node.
    ...(settings.confineNodes && { BOOTSTRAP_AS_NODE: 'yes' }),
  });
  return { ...task, nodejsImage: agentImageOf(settings), programs: hostPrograms(release).digest };
}
