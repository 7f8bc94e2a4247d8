// The servant runs this program. Without arguments it prints a new CA, and with CA-FILE NODE ADDRESS... a hub's
// certificate.
import { readFileSync } from 'node:fs';
import { messageOf } from '../../errors.js';
import { createHostCa, issueForHub } from '../host-ca/issue.js';

const [caFile, nodeName = '', ...addresses] = process.argv.slice(2);
try {
  process.stdout.write(caFile ? issueForHub(readFileSync(caFile, 'utf8'), nodeName, addresses) : createHostCa());
} catch (error) {
  process.stderr.write(`${messageOf(error)}\n`);
  process.exitCode = 1;
}
