import { expect, test } from '@jest/globals';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { referencePage } from '../support/reference.js';
import { ROOT } from '../support/yurtctl.js';

const read = (path: string) => readFileSync(ROOT + path, 'utf8');

test('docs/reference.md is what `npm run docs` writes', () => {
  expect(read('docs/reference.md')).toBe(referencePage());
});

test('every link within the manual leads to a page, and to a heading of it', () => {
  const anchorsIn = (page: string) =>
    [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = ['README.md', ...readdirSync(`${ROOT}docs`).map((name) => `docs/${name}`)].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, file, anchor]) => ({
      page,
      target: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(50);
  expect(
    links.filter(({ target, anchor }) => !existsSync(ROOT + target) || (anchor && !anchorsIn(target).includes(anchor))),
  ).toEqual([]);
});
