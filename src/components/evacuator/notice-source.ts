import { stat } from 'node:fs/promises';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isUrl } from '../../names.js';
import { type Addressee, readBody, type Reading } from './notice-body.js';

const ANSWER_MS = 3000;
// Azure lists the events of up to a hundred VMs, at about 400 bytes each.
const LONGEST_ANSWER = 1024 * 1024;
const AWS_PATH = /^\/[^/]+\/meta-data\//;
const AWS_TOKEN = { path: '/latest/api/token', headers: { 'X-aws-ec2-metadata-token-ttl-seconds': '21600' } };
const AZURE_PATH = /^\/metadata\/scheduledevents/i;
const AZURE_NAME_PATH = '/metadata/instance/compute/name?api-version=2021-02-01&format=text';
const AZURE_HEADERS = { Metadata: 'true' };

type Headers = Readonly<Record<string, string>>;

/** Where to poll for a termination notice. */
export interface Notice {
  /** A file's path, or a URL. */
  source: string;
  headers: Headers;
}

interface Answer {
  status: number;
  body: string;
  /** When the server answered, by its own clock. */
  at: number;
}

/** Returns a function that polls once. That function throws if it cannot tell, since neither guess would be safe. */
export function noticeReader({ source, headers }: Notice, about: Omit<Addressee, 'vmName'>): () => Promise<Reading> {
  if (!isUrl(source)) return () => readFile(source);
  const url = new URL(source);
  const isAzure = AZURE_PATH.test(url.pathname);
  const get = (more: Headers = {}): Promise<Answer> =>
    request('GET', url, { ...(isAzure && AZURE_HEADERS), ...headers, ...more });
  const ask = AWS_PATH.test(url.pathname) ? inAwsSession(url, get) : get;
  let knownName: string | undefined;
  const vmName = async (): Promise<string | undefined> => (isAzure ? (knownName ??= await azureName(url)) : undefined);
  return async () => {
    const { status, body, at } = await ask();
    if (status === 404) return { isGiven: false };
    if (status !== 200) throw new Error(`it answered with status ${status}`);
    return readBody(body, at, { ...about, vmName });
  };
}

async function readFile(path: string): Promise<Reading> {
  try {
    await stat(path);
    return { isGiven: true };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return { isGiven: false };
    throw error;
  }
}

/**
 * Adds an IMDSv2 token, and reuses it until it is refused. Clouds that copy AWS's paths but issue none work without.
 */
function inAwsSession(url: URL, get: (more?: Headers) => Promise<Answer>): () => Promise<Answer> {
  let session: Headers | undefined;
  return async () => {
    const kept = session && (await get(session));
    if (kept && kept.status !== 401) return kept;
    session = undefined;
    const issued = await request('PUT', new URL(AWS_TOKEN.path, url), AWS_TOKEN.headers).catch(() => undefined);
    const token = issued?.status === 200 ? /^[!-~]+$/.exec(issued.body.trim())?.[0] : undefined;
    const fresh: Headers = token === undefined ? {} : { 'X-aws-ec2-metadata-token': token };
    const answer = await get(fresh);
    if (answer.status === 401 && token === undefined)
      throw new Error(`it wants a session token, and PUT ${AWS_TOKEN.path} gave ${issued?.status ?? 'no answer'}`);
    session = fresh;
    return answer;
  };
}

async function azureName(url: URL): Promise<string | undefined> {
  const { status, body } = await request('GET', new URL(AZURE_NAME_PATH, url), AZURE_HEADERS);
  if (status === 200) return body.trim();
  if (status === 404) return undefined;
  throw new Error(`it answered with status ${status} when asked for this VM's name`);
}

/** Uses no proxy and follows no redirect: the notice is about this host, and the headers are for that address alone. */
async function request(method: 'GET' | 'PUT', url: URL, headers: Headers): Promise<Answer> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, headers, signal: AbortSignal.timeout(ANSWER_MS) };
    (url.protocol === 'https:' ? https : http).request(url, options, resolve).on('error', reject).end();
  });
  let body = '';
  for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
    if ((body += chunk).length > LONGEST_ANSWER) break;
  }
  return { status: response.statusCode ?? 0, body, at: Date.parse(response.headers.date ?? '') || Date.now() };
}
