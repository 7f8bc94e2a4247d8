import type { Command } from '../cli/command.js';
import { VERSION } from '../package.js';
import { RELEASE_VERSIONS } from '../releases/index.js';

export const VERSION_LINES = [`yurtctl ${VERSION}`, `OpenYurt releases: ${RELEASE_VERSIONS.join(', ')}`];

export const versionCommand: Command = {
  name: 'version',
  summary: "Print yurtctl's version and the OpenYurt releases that it installs",
  examples: [['-o json', 'For scripts']],
  run: (call) => call.show({ version: VERSION, openyurt: RELEASE_VERSIONS }, VERSION_LINES),
};
