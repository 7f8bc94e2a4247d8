// `npm run docs` writes the reference and the fleet file's schema from the records. A unit test fails while one is behind.
import { writeFileSync } from 'node:fs';
import { fleetSchema } from './support/fleet-schema.js';
import { referencePage } from './support/reference.js';

writeFileSync(new URL('../docs/reference.md', import.meta.url), referencePage());
writeFileSync(new URL('../docs/fleet.schema.json', import.meta.url), fleetSchema());
