import { once } from 'node:events';
import { connect as connectHttp2, type IncomingHttpHeaders } from 'node:http2';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import protobuf from 'protobufjs';

// Calls the CRI image service, as the kubelet does. Unlike ctr, it knows the host's mirrors, passwords and proxy.

const { root } = protobuf.parse(`syntax = "proto3";
  message Request { Spec image = 1; }
  message Spec { string image = 1; }
  message Status { Image image = 1; }
  message Image { string id = 1; }`);

const UNIMPLEMENTED = '12';
// A gRPC frame's header: one byte that says whether the message is compressed, and four for its length.
const FRAME_HEAD = 5;

/** Pulls the image if it is missing, or throws the runtime's error. Returns false if the socket serves no CRI. */
export async function ensureImage(socket: string, image: string, signal: AbortSignal): Promise<boolean> {
  // containerd before 1.6 has only v1alpha2.
  for (const api of ['v1', 'v1alpha2']) {
    const ask = (method: string): Promise<Buffer | undefined> =>
      call(socket, `/runtime.${api}.ImageService/${method}`, image, signal);
    const status = await ask('ImageStatus');
    if (!status) continue;
    if (!('image' in root.lookupType('Status').decode(status).toJSON())) await ask('PullImage');
    return true;
  }
  return false;
}

async function call(socket: string, path: string, image: string, signal: AbortSignal): Promise<Buffer | undefined> {
  const message = root.lookupType('Request').encode({ image: { image } }).finish();
  const head = Buffer.alloc(FRAME_HEAD);
  head.writeUInt32BE(message.length, 1);
  // The session's errors are ignored here, since they reach the request too.
  const session = connectHttp2('http://localhost', { createConnection: () => connect(socket) }).on(
    'error',
    () => undefined,
  );
  try {
    const headers = { ':method': 'POST', ':path': path, te: 'trailers' };
    const request = session.request({ ...headers, 'content-type': 'application/grpc' }, { signal });
    let trailers: IncomingHttpHeaders | undefined;
    request.on('trailers', (last: IncomingHttpHeaders) => (trailers = last)).end(Buffer.concat([head, message]));
    const [[first], body] = await Promise.all([
      once(request, 'response') as Promise<[IncomingHttpHeaders]>,
      buffer(request),
    ]);
    const { 'grpc-status': code, 'grpc-message': said = 'no reason given' } = trailers ?? first;
    if (code === '0') return body.subarray(FRAME_HEAD);
    if (code === UNIMPLEMENTED) return undefined;
    throw new Error(decodeURIComponent(String(said)));
  } finally {
    session.destroy();
  }
}
