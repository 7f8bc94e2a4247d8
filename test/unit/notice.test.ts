import { expect, test } from '@jest/globals';
import { noticeReader } from '../../src/components/evacuator/notice-source.js';
import {
  Aws,
  AWS_PATH,
  Azure,
  AZURE_PATH,
  azureEvent,
  type Reply,
  useLoopbackServers,
} from '../support/cloud-metadata.js';

const TOKEN_REQUEST = 'PUT /latest/api/token';
const DAY = 86_400;
const serve = useLoopbackServers();

const readerOf = (source: string, { node = 'shop-1', withinMs = 120_000, headers = {} } = {}) =>
  noticeReader({ source, headers }, { node, withinMs });
const readingOf = async (...reply: Reply) => readerOf(`${(await serve(() => reply)).origin}/notice`)();

test.each([
  ['\ufeffTRUE\r\n', true],
  ['False\n', false],
  ['{"action":"terminate","time":"2017-09-18T08:22:00Z"}', true],
  ['\ufeff{"action": "stop", "time": "soon"}\r\n', true],
  ['{"action":"hibernate"}', true],
  ['{"Events":[{"EventType":"Preempt","Resources":["shop-1"]}]}', true],
  ['{"DocumentIncarnation":0,"Events":[]}', false],
])('%j is understood', async (body, isGiven) => {
  const { remarks = [], ...reading } = await readingOf(200, body);
  expect([reading.isGiven, remarks]).toEqual([isGiven, []]);
});

test.each([
  ['nothing', ''],
  ['a word', 'yes'],
  ['a page', '<html>true</html>'],
  ['null', 'null'],
  ['another action', '{"action":"none"}'],
  ["AWS's advice to rebalance", '{"noticeTime":"2020-10-27T08:22:00Z"}'],
  ['events of another shape', '{"Events":[{"EventType":"Preempt"}]}'],
  ['deep nesting', '['.repeat(500_000)],
  ['too much', `{"action":"stop","more":"${'x'.repeat(2 ** 21)}"}`],
])('%s is no notice, with a warning', async (_, body) => {
  expect(await readingOf(200, body)).toEqual({ isGiven: false, remarks: [expect.stringMatching(/^warning: /)] });
});

test("the time left is by the server's clock", async () => {
  const body = '{"action":"stop","time":"2017-09-18T08:22:00Z"}';
  expect((await readingOf(200, body, { date: 'Mon, 18 Sep 2017 08:20:30 GMT' })).leftMs).toBe(90_000);
});

test("AWS's token is kept, and renewed in the look that finds it expired", async () => {
  const aws = new Aws();
  const { origin, requests } = await serve(aws.handle);
  const read = readerOf(origin + AWS_PATH);
  expect([await read(), await read()]).toEqual([{ isGiven: false }, { isGiven: false }]);
  aws.tokens.clear();
  aws.action = { action: 'terminate' };
  expect((await read()).isGiven).toBe(true);
  const get = `GET ${AWS_PATH}`;
  expect(requests).toEqual([TOKEN_REQUEST, get, get, get, TOKEN_REQUEST, get]);
});

test('a service that gives no tokens is read without one, and asked for one only once', async () => {
  const { origin, requests } = await serve(({ method }) => (method === 'PUT' ? [405] : [200, '{"action":"stop"}']));
  const read = readerOf(origin + AWS_PATH);
  expect([(await read()).isGiven, (await read()).isGiven]).toEqual([true, true]);
  expect(requests.filter((request) => request === TOKEN_REQUEST)).toHaveLength(1);
});

test("a token is asked for at the URL's origin alone, with none of the user's headers, and only on AWS's paths", async () => {
  const elsewhere = await serve(new Aws().handle);
  const secretsInPuts: unknown[] = [];
  const { origin, requests } = await serve(({ method, headers }) => {
    if (method !== 'PUT') return [401];
    secretsInPuts.push(headers['x-secret']);
    return [307, '', { location: `${elsewhere.origin}/latest/api/token` }];
  });
  await expect(readerOf(`${origin}/ups`)()).rejects.toThrow('status 401');
  expect(requests).toEqual(['GET /ups']);
  await expect(readerOf(origin + AWS_PATH, { headers: { 'X-Secret': 's' } })()).rejects.toThrow(/session token.* 307/);
  expect([secretsInPuts, elsewhere.requests]).toEqual([[undefined], []]);
});

test.each([
  { type: 'Preempt', vm: 'shop-1', seconds: 30, isGiven: true },
  { type: 'Terminate', vm: 'SHOP-1', seconds: 300, isGiven: true },
  { type: 'Reboot', vm: 'shop-1', seconds: 890, isGiven: true },
  { type: 'Redeploy', vm: 'shop-1', seconds: undefined, isGiven: true },
  { type: 'Redeploy', vm: 'shop-1', seconds: 7 * DAY, isGiven: false, remark: /^Azure's Redeploy .* stay until/ },
  { type: 'Redeploy', vm: 'shop-1', seconds: 3000, withinMs: 3_600_000, isGiven: true },
  { type: 'Freeze', vm: 'shop-1', seconds: 30, isGiven: false },
  { type: 'Teleport', vm: 'shop-1', seconds: 30, isGiven: false, remark: /^warning: .*Teleport/ },
  { type: 'Preempt', vm: 'shop-10', seconds: 30, isGiven: false, remark: /shop-10, not this VM/ },
  { type: 'Preempt', vm: 'shop-1', node: 'shop-1.example.test', seconds: 30, isGiven: true },
  { type: 'Preempt', vm: 'pool_35', node: 'pool00000z', seconds: 30, isGiven: true },
  { type: 'Preempt', vm: 'pool_35', node: 'pool000035', seconds: 30, isGiven: false, remark: /not this VM/ },
  { type: 'Preempt', vm: 'Till_7f3a', vmName: 'Till_7f3a', seconds: 30, isGiven: true },
  { type: 'Preempt', vm: 'Till_9c01', vmName: 'Till_7f3a', seconds: 30, isGiven: false, remark: /not this VM/ },
])('Azure: $type for $vm in $seconds s is a notice: $isGiven', async (row) => {
  const azure = new Azure(row.vmName);
  azure.events = [azureEvent(row.type, ['other', row.vm], row.seconds)];
  expect(await readerOf((await serve(azure.handle)).origin + AZURE_PATH, row)()).toMatchObject({
    isGiven: row.isGiven,
    remarks: row.remark ? [expect.stringMatching(row.remark)] : [],
  });
});

test("this VM's event is found after a hundred of others', and the earliest sets the time", async () => {
  const azure = new Azure('shop-1');
  const others = Array.from({ length: 100 }, (_, index) => azureEvent('Preempt', [`pool_${index}`], -600));
  azure.events = [...others, azureEvent('Reboot', ['shop-1'], 800), azureEvent('Terminate', ['shop-1'], 300)];
  const { origin, requests } = await serve(azure.handle);
  const { isGiven, leftMs = 0 } = await readerOf(origin + AZURE_PATH)();
  expect([isGiven, leftMs > 0 && leftMs <= 301_000, requests.length]).toEqual([true, true, 2]);
});

test("an event is not taken for another VM's while this VM's name cannot be had", async () => {
  const events = JSON.stringify({ Events: [azureEvent('Preempt', ['Till_7f3a'], 30)] });
  const { origin } = await serve(({ url }) => (url === AZURE_PATH ? [200, events] : [429]));
  await expect(readerOf(origin + AZURE_PATH)()).rejects.toThrow("status 429 when asked for this VM's name");
});
