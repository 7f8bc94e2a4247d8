import { chmod, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ENTRY_POINTS = { yurthub: 'hub/main.ts', 'yurt-manager': 'manager/main.ts', coredns: 'coredns/main.ts' };

/**
 * Writes our own imitations of OpenYurt v1.7.0's programs, or of CoreDNS, for tests that lack the real ones.
 * Each is one CommonJS file, so that it runs under any name and in any folder. Each main.ts lists what it omits.
 */
export async function buildStandIns(
  outDir: string,
  names: (keyof typeof ENTRY_POINTS)[] = ['yurthub', 'yurt-manager'],
): Promise<void> {
  await mkdir(outDir, { recursive: true });
  for (const name of names) {
    const { outputFiles } = await build({
      entryPoints: [fileURLToPath(new URL(ENTRY_POINTS[name], import.meta.url))],
      bundle: true,
      platform: 'node',
      target: 'node20',
      format: 'cjs',
      banner: { js: '#!/opt/rig/node' },
      write: false,
    });
    await writeFile(join(outDir, name), outputFiles[0]!.contents);
    await chmod(join(outDir, name), 0o755);
  }
}
