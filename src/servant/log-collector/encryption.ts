import { createDecipheriv, generateKeyPair, type KeyObject, pbkdf2Sync, privateDecrypt } from 'node:crypto';
import { pipeline, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { createGunzip } from 'node:zlib';

// Logs come as a password under RSA-OAEP, then gzip under `openssl enc`: see `seal` in templates/log-collector/send.sh.
const KEY_BITS = 2048;
const SALT_AT = KEY_BITS / 8 + 'Salted__'.length;
const CONTENT_AT = SALT_AT + 8;
const ITERATIONS = 1000;

/** The key pair with which nodes encrypt their logs in one run. The private key never leaves this process. */
export class Encryption {
  private constructor(
    readonly publicKey: string,
    private readonly privateKey: KeyObject,
  ) {}

  static async create(): Promise<Encryption> {
    const { publicKey, privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: KEY_BITS });
    return new Encryption(publicKey.export({ type: 'spki', format: 'pem' }).toString(), privateKey);
  }

  /** Decrypts and decompresses the pieces. gzip's checksum detects damage. */
  async *open([first = Buffer.alloc(0), ...others]: readonly Buffer[]): AsyncGenerator<Buffer> {
    const password = privateDecrypt(this.privateKey, first.subarray(0, KEY_BITS / 8))
      .toString()
      .trim();
    const secret = pbkdf2Sync(password, first.subarray(SALT_AT, CONTENT_AT), ITERATIONS, 48, 'sha256');
    const decipher = createDecipheriv('aes-256-ctr', secret.subarray(0, 32), secret.subarray(32));
    const sealed = Readable.from([first.subarray(CONTENT_AT), ...others]);
    yield* pipeline(sealed, decipher, createGunzip({ chunkSize: 2 ** 18 }), () => undefined);
  }
}
