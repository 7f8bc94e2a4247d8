import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll } from '@jest/globals';

/** The function that it gives makes a new folder with these files. All are removed after the file's last test. */
export function scratchFolders(): (files?: Record<string, string>) => string {
  const parent = mkdtempSync(join(tmpdir(), 'yurtctl-'));
  afterAll(() => rmSync(parent, { recursive: true }));
  return (files = {}) => {
    const folder = mkdtempSync(join(parent, 'case-'));
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text, { mode: 0o755 });
    }
    return folder;
  };
}
