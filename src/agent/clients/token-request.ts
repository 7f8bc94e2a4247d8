import protobuf from 'protobufjs/minimal.js';

/** What the agent needs of a TokenRequest's spec. */
export interface TokenSpec {
  audiences?: string[];
  boundObjectRef?: { name?: string; uid?: string };
}

const MAGIC = 'k8s\0';
const LENGTH_DELIMITED = 2;

/** A kubelet sends protobuf, unless it is told otherwise. */
export function tokenSpecIn(body: Buffer): TokenSpec {
  if (!body.toString('latin1').startsWith(MAGIC)) return (JSON.parse(body.toString()) as { spec: TokenSpec }).spec;
  // Field 2 of the envelope is the TokenRequest, and field 2 of that is its spec.
  const [request] = fieldsOf(body.subarray(MAGIC.length), 2);
  const [spec] = fieldsOf(request, 2);
  const [bound] = fieldsOf(spec, 3);
  return {
    audiences: fieldsOf(spec, 1).map(String),
    boundObjectRef: { name: fieldsOf(bound, 3).join(), uid: fieldsOf(bound, 4).join() },
  };
}

/** Reads a protobuf field by number. The library's schemas would double the agent's size, for four fields. */
function fieldsOf(message: Buffer | undefined, wanted: number): Buffer[] {
  const found = [];
  for (const reader = protobuf.Reader.create(message ?? Buffer.alloc(0)); reader.pos < reader.len;) {
    const tag = reader.uint32();
    if (tag === ((wanted << 3) | LENGTH_DELIMITED)) found.push(Buffer.from(reader.bytes()));
    else reader.skipType(tag & 7);
  }
  return found;
}
