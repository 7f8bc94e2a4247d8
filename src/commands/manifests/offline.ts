import { isDeepStrictEqual } from 'node:util';
import type { CommandRun } from '../../cli/call.js';
import { wantedComponents } from '../../components/index.js';
import { LOCAL_DNS_NOTES } from '../../components/local-dns/index.js';
import { offlineSettings, readSettings, settingEntries } from '../../engine/settings.js';
import type { Arguments } from '../../flags/arguments.js';
import { IMAGE_NAMES } from '../../releases/release.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';

/** Computes a result with no cluster, and warns about each flag that changes a setting but not the result. */
export function offlineResult<T>(call: CommandRun, args: Arguments, resultOf: (settings: Settings) => T): T {
  const given = readSettings(args);
  const settings = offlineSettings(given);
  const result = resultOf(settings);
  const isIdle = (leftOut: Partial<Settings>): boolean => {
    const without = offlineSettings({ ...given, ...leftOut });
    // A flag that switches a component has an effect, even if another component needs the same image.
    const isSwitch = wantedComponents(settings).length !== wantedComponents(without).length;
    return !isSwitch && !isDeepStrictEqual(without, settings) && isDeepStrictEqual(resultOf(without), result);
  };
  const idle = [
    ...settingEntries(given).flatMap(([{ name }, , key]) => (isIdle({ [key]: undefined }) ? [name] : [])),
    ...IMAGE_NAMES.flatMap((key) =>
      isIdle({ images: { ...given.images, [key]: '' } }) ? [IMAGE_FLAGS[key].name] : [],
    ),
  ];
  call.noEffect(idle, `on these ${call.command.name}`);
  const note = LOCAL_DNS_NOTES[call.command.name];
  if (settings.localDns && note) call.log(`note: ${note}`);
  return result;
}
