import { usageError } from '../../errors.js';
import { notEmpty, toggle, value, type Values } from '../../flags/flag.js';
import { ANY_TEXT, FILE, mapped, SPAN, textThat } from '../../flags/forms.js';
import { isoSeconds } from '../../text.js';

const LINE_COUNT = mapped(textThat(/^(\d{1,9}|-1)$/, 'Give a number of lines, or -1 for all.'), Number);

export const EXTENT_FLAGS = {
  sinceMs: value('since', "Only what is newer than this, such as 10m or 2d, by the host's clock", SPAN),
  tail: value('tail', 'Only the last N lines, or all with -1', LINE_COUNT),
};

export const CONTAINER_FLAGS = {
  container: value('container', "The pod's container", ANY_TEXT, { alias: 'c', shownDefault: 'its first' }),
  previous: toggle('previous', "The container's log from before its last restart", { alias: 'p' }),
};

export const BUNDLE_FILE = notEmpty(
  value('output-file', 'The .tar.gz to create', FILE, { shownDefault: 'yurtctl-support-TIME.tar.gz' }),
  'Name a file, or leave it out.',
);

export const USUAL_LINES = 5000;

/** The file that a bundle goes to, and how much of each log it takes. */
export function bundleOptionsOf({
  file,
  sinceMs,
  tail,
}: Partial<Values<typeof EXTENT_FLAGS>> & { file?: string }): { file: string } & Values<typeof EXTENT_FLAGS> {
  if (file === '-') throw usageError('The bundle cannot go to standard output', 'Give --output-file a file.');
  const usual = `yurtctl-support-${isoSeconds(Date.now()).replace(/[-:]/g, '')}.tar.gz`;
  return { file: file ?? usual, sinceMs, tail: tail ?? (sinceMs === undefined ? USUAL_LINES : undefined) };
}
