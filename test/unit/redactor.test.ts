import { expect, test } from '@jest/globals';
import { Redactor } from '../../src/commands/bundle/redactor.js';
import { plantedIn, SHAPELESS } from '../support/planted.js';

const redactor = new Redactor([SHAPELESS]);
const { lines, secrets } = plantedIn('a log');
const left = (text: string) => secrets.filter((secret) => text.includes(secret));

test('no secret is left of a journal, a one-line dump, or JSON data', () => {
  const journal = lines.map((line) => `2026-01-01T00:00:00+0000 a kubelet[1]: ${line}`).join('\n');
  expect(left(journal).length).toBeGreaterThan(40);
  expect(left(redactor.text(journal))).toEqual([]);
  expect(left(redactor.text(lines.join(' ')))).toEqual([]);
  expect(left(JSON.stringify(redactor.data({ lines, text: lines.join('\n') })))).toEqual([]);
  expect(redactor.text(journal)).toContain(lines.at(-1));
});

test('data keeps its shape, and a value is hidden by the name beside it', () => {
  const pod = (secret: string) => ({
    env: [
      { name: 'DB_PASS', value: secret },
      { name: 'MODE', value: 'fast' },
    ],
    args: ['--token', secret, '--v', '4'],
    password: secret,
    secretName: 'registry',
    automountServiceAccountToken: false,
  });
  expect(redactor.data(pod('hunter2'))).toEqual(pod('[hidden]'));
});

test.each([
  `containerID="containerd://${'0123456789abcdef'.repeat(4)}"`,
  'k8s.io/apiserver/pkg/storage/cacher/internal/GuaranteedUpdate2',
  '--bootstrap-mode=token --token-file=/var/lib/x --image-pull-secret=registry',
  'E0101 csr "a" is not approved: Unauthorized; secret "x" not found',
  'notAfter=Jan  1 00:00:00 2027 GMT',
])('what a reader needs stays: %s', (line) => expect(redactor.text(line)).toBe(line));

test('long runs that nearly match are got through', () => {
  for (const unit of ['token', 'eyJ', '://', '-', 'a', 'password="', '-----BEGIN PRIVATE KEY-----'])
    expect(redactor.text(`${unit.repeat(200_000 / unit.length)}\nend`)).toMatch(/\nend$/);
});
