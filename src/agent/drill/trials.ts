import type { Viewpoints } from './viewpoints.js';

/** A check that a drill runs. `link` is its kind: a DNS lookup, a connection to a Service, or an HTTP probe. */
export type Trial = { subject: string } & (
  | { link: 'names' }
  | { link: 'services'; address: string; port: string; tries: number }
  | { link: 'probes'; url: string }
);

export const TRIALS_AT_ONCE = 32;
const PATIENCE_SECONDS = 5;

/** Parses a line of TRIALS, as src/commands/drill/trials.ts writes it. */
export function parseTrial(line: string): Trial {
  const [link, subject = '', target = '', port = '', tries] = line.split(' ');
  if (link === 'names') return { link, subject };
  if (link === 'probes' && target) return { link, subject, url: target };
  if (link === 'services' && Number(tries) > 0) return { link, subject, address: target, port, tries: Number(tries) };
  throw new Error(`Not a trial: ${line}`);
}

export async function passes(
  trial: Trial,
  viewpoint: string,
  viewpoints: Viewpoints,
  patienceSeconds = PATIENCE_SECONDS,
): Promise<boolean> {
  const timeout = ['timeout', String(patienceSeconds)] as const;
  switch (trial.link) {
    case 'names':
      return (
        (await viewpoints.withResolverOf(viewpoint, [...timeout, 'getent', 'ahosts', trial.subject])) !== undefined
      );
    case 'services': {
      // A Service is only connected to, as by a tcpSocket probe, and often enough to meet each of its endpoints.
      const connect = [...timeout, 'bash', '-c', ': <"/dev/tcp/$0/$1"', trial.address, trial.port] as const;
      for (let tried = 0; tried < trial.tries; tried++)
        if ((await viewpoints.inNetworkOf(viewpoint, connect)) === undefined) return false;
      return true;
    }
    case 'probes': {
      const curl = ['curl', '-q', '--silent', '--fail', '--insecure', '--globoff', '--noproxy', '*'] as const;
      const request = ['--output', '/dev/null', '--max-time', String(patienceSeconds * 2), '--url', trial.url];
      return (await viewpoints.withResolverOf(viewpoint, [...curl, ...request])) !== undefined;
    }
  }
}
