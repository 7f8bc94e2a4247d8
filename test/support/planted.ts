// Secrets in the forms in which logs and objects hold them. Each has a part that must not be found again.
import { createHash, generateKeyPairSync } from 'node:crypto';

const base64url = (text: string) => Buffer.from(text).toString('base64url');
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
export const PRIVATE_KEY = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
const KEY_LINES = PRIVATE_KEY.split('\n').filter((line) => line.length === 64);

/** The value of a Secret in kube-system, which nothing but that gives away. */
export const SHAPELESS = 'correct-horse-battery';

const FORMS: ((secret: string) => string)[] = [
  (secret) => `password=${secret}`,
  (secret) => `DB_PASSWORD: ${secret}`,
  (secret) => `login with password ${secret} failed`,
  (secret) => `{"clientSecret": "two words ${secret}"}`,
  (secret) => `body="{\\"access_token\\":\\"${secret}\\"}"`,
  (secret) => `Environment="DB_PASSWORD=correct ${secret} battery"`,
  (secret) => `password:\t${secret}`,
  (secret) => `PROXY=http://bob:s3cr/${secret}@proxy.example.test`,
  (secret) => `root:${secret}@tcp(db)/shop`,
  (secret) => `- name: DB_PASSWORD   value: ${secret}`,
  (secret) => `--join-token ${secret}`,
  (secret) => `--api-key=${secret}`,
  (secret) => `AWS_SECRET_ACCESS_KEY='${secret}'`,
  (secret) => `Authorization: Bearer ${secret}`,
  (secret) => `Authorization: Basic ${secret}`,
  (secret) => `Get "https://admin:${secret}@registry.example.test/v2/"`,
  (secret) => `https://example.test/hook?a=1&token=${secret}`,
  (secret) => `HTTPS_PROXY=ann:${secret}@proxy.example.test:3128`,
  (secret) => `curl -u ann:${secret} example.test`,
  (secret) => `EnvVar{Name:DB_PASSWORD,Value:${secret},ValueFrom:nil,}`,
  (secret) => `{"name":"API_TOKEN","value":"${secret}"}`,
  (secret) => `joining with abc123.${secret}`,
  (secret) => `rejected ${base64url('{"alg":"RS256"}')}.${base64url('{"sub":"till-1"}')}.${secret}`,
  (secret) => `ghp_${secret}${secret}`,
];

/** Lines to plant in one source, and what must be gone. Each source has its own, so that a leak names it. */
export function plantedIn(source: string): { lines: string[]; secrets: string[] } {
  const secrets = FORMS.map((_, index) => createHash('sha256').update(`${source} ${index}`).digest('hex').slice(0, 16));
  const lines = [
    ...FORMS.map((form, index) => form(secrets[index])),
    `the door opens to ${SHAPELESS}`,
    ...PRIVATE_KEY.trim().split('\n'),
    `client-key-data: ${btoa(PRIVATE_KEY)}`,
    // The beginning of this key was cut off.
    ...KEY_LINES.slice(-3),
    `end of what was planted in ${source}`,
  ];
  return { lines, secrets: [...secrets, SHAPELESS, btoa(SHAPELESS), ...KEY_LINES, btoa(PRIVATE_KEY).slice(60, 120)] };
}
