// `npm run docs` writes docs/reference.md from the commands' records. unit/reference.test.ts fails while it is behind.
import { writeFileSync } from 'node:fs';
import { referencePage } from './support/reference.js';

writeFileSync(new URL('../docs/reference.md', import.meta.url), referencePage());
