// Preloaded into the program that is measured. At its end it writes what the process used to the file named by METER.
import { writeFileSync } from 'node:fs';
import https from 'node:https';

let handshakes = 0;
const { createConnection } = https.Agent.prototype;
https.Agent.prototype.createConnection = function (...args) {
  handshakes++;
  return createConnection.apply(this, args);
};

process.on('exit', () => {
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  const usage = { handshakes, megabytes: (maxRSS * 1024) / 1e6, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6 };
  writeFileSync(process.env.METER, JSON.stringify(usage));
});
