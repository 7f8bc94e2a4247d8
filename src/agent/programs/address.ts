// host-local's ADD, as the CNI calls it. Where this fails, its caller asks host-local itself.
import { readFileSync } from 'node:fs';
import { giveAddress } from '../addresses/give.js';
import { hostStore } from '../addresses/host-local.js';
import { ADDRESS_RECORDS, AddressRecords } from '../addresses/records.js';

const config = readFileSync(0, 'utf8');
const answer = giveAddress(
  { config, env: process.env },
  hostStore(config, process.env),
  new AddressRecords(ADDRESS_RECORDS),
);
if (answer === undefined) process.exitCode = 1;
else process.stdout.write(answer);
