import { isDeepStrictEqual } from 'node:util';
import { images, manifests } from '../commands/manifests.js';
import type { Arguments } from '../flags/arguments.js';
import { offlineSettings } from '../releases/settings.js';
import { findCommand } from './command-specs.js';
import { formatDocument, type OutputFormat } from './documents.js';
import { EXIT } from './exit.js';
import { noEffect } from './idle-flags.js';
import { type Io, writeLines } from './io.js';
import { readSettings } from './settings.js';

const RESULTS = { images, manifests };
// Their image is listed for them, even where something else needs it too.
const ADD_ON_SWITCHES = ['volume-guard', 'termination-notice'];

type Command = keyof typeof RESULTS;

export function runOfflineCommand(command: Command, args: Arguments, format: OutputFormat, io: Io): number {
  const warnings = noEffect(args, idleFlags(command, args), `on these ${command}`);
  writeLines(
    io.stderr,
    warnings.map((warning) => `warning: ${warning}`),
  );
  io.stdout.write((command === 'images' ? imagesText : manifestsText)(args, format));
  return EXIT.ok;
}

function imagesText(args: Arguments, format: OutputFormat): string {
  const list = images(readSettings(args));
  return format === 'text' ? list.map(({ image }) => `${image}\n`).join('') : formatDocument({ images: list }, format);
}

function manifestsText(args: Arguments, format: OutputFormat): string {
  const items = manifests(readSettings(args));
  if (format === 'json') return formatDocument({ apiVersion: 'v1', kind: 'List', items }, format);
  return items.map((item) => `---\n${formatDocument(item, 'yaml')}`).join('');
}

/** Those that change a setting, and yet not the result. One that only restates a default is not idle. */
function idleFlags(command: Command, args: Arguments): string[] {
  const settings = readSettings(args);
  const result = RESULTS[command](settings);
  return Object.values(findCommand([command]).command?.groups ?? {})
    .flatMap((flags) => Object.keys(flags))
    .filter((name) => args.given(name) && !ADD_ON_SWITCHES.includes(name))
    .filter((name) => {
      const others = readSettings(args.without(name));
      return (
        !isDeepStrictEqual(offlineSettings(others), offlineSettings(settings)) &&
        isDeepStrictEqual(RESULTS[command](others), result)
      );
    });
}
