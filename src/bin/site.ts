// The `yurtctl` of a converted host, which has only the commands that need no cluster.
import { main } from '../cli/main.js';
import { SITE_COMMANDS } from '../commands/site/index.js';
import { runAsProcess } from './process.js';

runAsProcess((argv, io) => main(SITE_COMMANDS, argv, io));
