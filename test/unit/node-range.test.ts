import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { ROOT } from '../support/yurtctl.js';

const read = (path: string) => JSON.parse(readFileSync(ROOT + path, 'utf8'));

// It is the narrowest of the bundled libraries'. It also leaves out 21 and 22.0 to 22.8, which lack allowPartialTrustChain.
test("the package asks for yargs's range of Node.js", () => {
  const { packages } = read('package-lock.json');
  const { engines } = packages['node_modules/yargs'];
  expect([read('package.json').engines, packages[''].engines]).toEqual([engines, engines]);
});
