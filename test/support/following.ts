import { waitFor } from './wait.js';
import { withJson, yurtctl } from './yurtctl.js';

/** A run in another terminal. */
export function startRun(kubeconfig: string, args: readonly string[], input?: string) {
  const killer = new AbortController();
  let [said, heard, hasEnded] = ['', 0, false];
  let onLine: ((line: string) => void) | undefined;
  const onStderr = (text: string) => {
    const lines = (said.slice(said.lastIndexOf('\n') + 1) + text).split('\n');
    said += text;
    for (const line of lines.slice(0, -1)) onLine?.(line);
  };
  const options = { input, signal: killer.signal, onStderr };
  const ended = yurtctl([...args, '--kubeconfig', kubeconfig, '-o', 'json'], options).finally(() => (hasEnded = true));
  return {
    ended,
    onEachLine: (listener: typeof onLine) => void (onLine = listener),
    result: async () => withJson(await ended),
    kill: async () => (killer.abort(), (await ended).code),
    /** Waits for these words, after those that were last waited for. */
    async says(words: string): Promise<void> {
      await waitFor(`the run to say "${words}"`, () => hasEnded || said.includes(words, heard), { timeoutMs: 300_000 });
      if (!said.includes(words, heard)) throw new Error(`The run ended without "${words}":\n${said.slice(-3000)}`);
      heard = said.indexOf(words, heard) + words.length;
    },
  };
}

export const fleetFile = (body: object) =>
  JSON.stringify({ apiVersion: 'yurtctl.openyurt.io/v1', kind: 'Fleet', ...body });

/** From so many minutes from now to so many. */
export function windowAround(from: number, to: number): string {
  const clock = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString().slice(11, 16);
  return `${clock(from)}-${clock(to)} UTC`;
}
