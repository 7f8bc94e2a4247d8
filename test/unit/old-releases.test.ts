import { expect, test } from '@jest/globals';
import { readdirSync, readFileSync } from 'node:fs';
import { ROOT } from '../support/yurtctl.js';

const read = (path: string) => readFileSync(path, 'utf8');

test('only the migrations and the figures name an earlier yurtctl', () => {
  const [, ...earlier] = [...read(`${ROOT}CHANGELOG.md`).matchAll(/^## (\S+)$/gm)].map(([, version]) => version);
  // OpenYurt's versions have a v, and a CNI configuration's is in quotes.
  const named = new RegExp(`(?<![\\w."])(${earlier.join('|').replaceAll('.', '\\.')})(?!\\.?\\d)`);
  const naming = ['src', 'templates', 'docs']
    .flatMap((folder) => readdirSync(`${ROOT}${folder}`, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile() && named.test(read(`${entry.parentPath}/${entry.name}`)))
    .map(({ name }) => name);
  expect(naming.sort()).toEqual(['figures.md', 'migrations.ts']);
});
