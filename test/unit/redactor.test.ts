import { expect, test } from '@jest/globals';
import { Redactor } from '../../src/cli/bundle/redactor.js';
import { plantedIn, SHAPELESS } from '../support/planted.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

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

test('nor of a value on the next line, or a cookie', () => {
  expect(redactor.text('- name: DB_PASSWORD\n  value: hunter2\nCookie: a=1; session=hunter2\nend')).toBe(
    '- name: DB_PASSWORD\n  value: [hidden]\nCookie: [hidden]\nend',
  );
});

(process.platform === 'linux' ? test : test.skip)("the servant's own filter, for the lines of a failure", async () => {
  const secret = [
    'password: hunter2',
    '--token hunter2',
    'Authorization: Basic hunter2',
    'password="two hunter2"',
    '{"apiKey":"hunter2"}',
    'http://a:b/hunter2@c',
  ];
  const plain = 'E0101 failed to get token: connection refused';
  const input = [...secret, plain].join('\n');
  const left = await mustRun('sh', ['-c', `. ${ROOT}templates/servant/evidence.sh; without_secrets`], { input });
  expect([left.match(/\[hidden]/g)?.length, left.includes('hunter2'), left.endsWith(plain)]).toEqual([
    secret.length,
    false,
    true,
  ]);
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
  'pulling https://registry.example.test:5000/v2/hub@sha256:abc',
  'notAfter=Jan  1 00:00:00 2027 GMT',
])('what a reader needs stays: %s', (line) => expect(redactor.text(line)).toBe(line));

test('long runs that nearly match are got through', () => {
  for (const unit of ['token', 'eyJ', '://', '-', 'a', 'password="', '-----BEGIN PRIVATE KEY-----'])
    expect(redactor.text(`${unit.repeat(200_000 / unit.length)}\nend`)).toMatch(/\nend$/);
});
