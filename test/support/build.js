// Jest's global setup. Tests run the bundle, so it must be of the source as it is now.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export default function build() {
  execFileSync(process.execPath, [fileURLToPath(new URL('../../build.js', import.meta.url))], { stdio: 'inherit' });
}
