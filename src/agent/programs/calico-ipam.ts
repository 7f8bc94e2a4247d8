// calico-ipam's ADD and DEL, as Calico's plugin calls them. Where this fails, its caller asks calico-ipam itself.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get, type IncomingMessage } from 'node:http';
import { callIpam } from '../addresses/host-local.js';
import { ADDRESS_RECORDS, AddressRecords } from '../addresses/records.js';
import { answerIpam } from '../calico/ipam.js';
import { AGENT_HEALTH } from '../paths.js';

const { env, argv } = process;
const config = readFileSync(0, 'utf8');
const [uplink] = (await once(get({ socketPath: AGENT_HEALTH, path: '/uplink' }), 'response')) as [IncomingMessage];
const answer = answerIpam(
  { config, env },
  {
    callPlugin: (command, sandbox) => callIpam('calico-ipam', { command, sandbox, config, env }),
    isOnline: uplink.resume().statusCode === 200,
    records: new AddressRecords(ADDRESS_RECORDS),
    cache: argv[2] ?? '',
  },
);
if (answer === undefined) process.exitCode = 1;
else process.stdout.write(answer);
