import { once } from 'node:events';
import { connect as connectHttp2, type IncomingHttpHeaders } from 'node:http2';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import protobuf from 'protobufjs';

// The runtime's image service, as the kubelet calls it. Unlike ctr, that knows the host's mirrors, passwords and proxy.

const { root } = protobuf.parse(`syntax = "proto3";
  message Request { Spec image = 1; }
  message Spec { string image = 1; }
  message Status { Image image = 1; }
  message Image { string id = 1; }`);

const UNIMPLEMENTED = '12';
// A byte that says whether the message is packed, and its length.
const FRAME_HEAD = 5;

/** Pulls it unless it is there. Throws the runtime's own words. */
export async function ensureImage(socket: string, image: string, signal: AbortSignal): Promise<void> {
  const status = root.lookupType('Status').decode(await call(socket, 'ImageStatus', image, signal));
  if (!('image' in status.toJSON())) await call(socket, 'PullImage', image, signal);
}

async function call(socket: string, method: string, image: string, signal: AbortSignal, api = 'v1'): Promise<Buffer> {
  const message = root.lookupType('Request').encode({ image: { image } }).finish();
  const head = Buffer.alloc(FRAME_HEAD);
  head.writeUInt32BE(message.length, 1);
  // Its errors reach the request too.
  const session = connectHttp2('http://localhost', { createConnection: () => connect(socket) }).on(
    'error',
    () => undefined,
  );
  try {
    const headers = { ':method': 'POST', ':path': `/runtime.${api}.ImageService/${method}`, te: 'trailers' };
    const request = session.request({ ...headers, 'content-type': 'application/grpc' }, { signal });
    let trailers: IncomingHttpHeaders | undefined;
    request.on('trailers', (last: IncomingHttpHeaders) => (trailers = last)).end(Buffer.concat([head, message]));
    const [[first], body] = await Promise.all([
      once(request, 'response') as Promise<[IncomingHttpHeaders]>,
      buffer(request),
    ]);
    const { 'grpc-status': code, 'grpc-message': said = 'no reason given' } = trailers ?? first;
    if (code === '0') return body.subarray(FRAME_HEAD);
    // containerd before 1.6.
    if (code === UNIMPLEMENTED && api === 'v1') return await call(socket, method, image, signal, 'v1alpha2');
    throw new Error(decodeURIComponent(String(said)));
  } finally {
    session.destroy();
  }
}
