import { chmod, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ENTRY_POINTS = { yurthub: 'hub/main.ts', 'yurt-manager': 'manager/main.ts' };

/**
 * Writes `yurthub` and `yurt-manager`: our own imitations of OpenYurt v1.7.0's programs, for tests that lack the real
 * ones. Each is one CommonJS file, so that it runs under any name and in any folder. Each main.ts lists what it omits.
 */
export async function buildStandIns(outDir: string): Promise<void> {
  await mkdir(outDir, { recursive: true });
  for (const [name, entryPoint] of Object.entries(ENTRY_POINTS)) {
    const { outputFiles } = await build({
      entryPoints: [fileURLToPath(new URL(entryPoint, import.meta.url))],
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
