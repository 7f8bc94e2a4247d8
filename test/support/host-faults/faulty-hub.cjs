#!/opt/rig/node
// A hub that is broken in the way that the host's /run/hub-fault names. Otherwise it is a plain proxy.
const fs = require('node:fs');
const http = require('node:http');
const https = require('node:https');

if (process.argv.includes('--version')) process.exit(0);
const fault = fs.readFileSync('/run/hub-fault', 'utf8').trim();
if (fault === 'crashes') {
  console.error('Error: planted crash');
  process.exit(1);
}

const server = process.argv.find((arg) => arg.startsWith('--server-addr=')).split('=')[1];
const identity = fs.readFileSync('/var/lib/kubelet/pki/kubelet-client-current.pem');
const agent = new https.Agent({
  keepAlive: true,
  ca: fs.readFileSync('/etc/kubernetes/pki/ca.crt'),
  cert: identity,
  key: identity,
});

function proxy(request, response) {
  const { url, method, headers } = request;
  // The agent is served too, so that the fault shows only once the kubelet has been switched.
  const isServed = url.includes('/leases') || /yurtctl-agent|^multiplexer-proxy-/.test(headers['user-agent'] ?? '');
  if (fault === 'carries-nothing' || (fault === 'only-leases' && !isServed)) return response.writeHead(503).end();
  // As a hub that is cut off does: the watch opens, and nothing ever comes.
  if (fault === 'no-watches' && url.includes('watch=true')) {
    return response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  }
  delete headers.host;
  const upstream = https.request(server + url, { method, headers, agent }, (reply) => {
    response.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.on('error', () => response.destroy()).pipe(response);
  });
  request.pipe(upstream.on('error', () => response.destroy()));
}

const readyz = (_, response) =>
  fault === 'never-ready' ? response.writeHead(500).end('planted delay') : response.end('OK');
http.createServer(proxy).listen(10261, '127.0.0.1');
const serving = fs.readFileSync('/var/lib/yurtctl/hub/root/pki/yurthub-server-current.pem');
https.createServer({ cert: serving, key: serving }, proxy).listen(10269, '127.0.0.1');
http.createServer(readyz).listen(10267, '127.0.0.1');
