// Bundles src into dist. npm runs this as `prepare`: on `npm ci`, on `npm pack` and on an install from git.
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

const root = import.meta.dirname;

if (!fs.existsSync(path.join(root, 'node_modules', 'esbuild'))) {
  undoGlobalLinkToThisClone();
  // `npm install -g` passes its "global" on to this script, and so has not installed the tools here.
  execSync('npm ci --global=false --include=dev --ignore-scripts --no-audit --no-fund', {
    cwd: root,
    stdio: ['ignore', 2, 2],
    env: { ...process.env, npm_config_location: 'project', npm_config_dry_run: 'false' },
  });
}

const esbuild = await import('esbuild');
const common = {
  absWorkingDir: root,
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'esm',
  target: 'node20.19',
};
// Bundled CommonJS packages still call require() for Node's own modules.
const withRequire = {
  js: "import{createRequire as __require}from'node:module';const require=__require(import.meta.url);",
};
// What runs on an edge host: one file each, which the servant's ConfigMap carries.
await esbuild.build({
  ...common,
  entryPoints: ['src/agent/programs/*.ts'],
  outdir: 'dist/host',
  outExtension: { '.js': '.mjs' },
});
await esbuild.build({
  ...common,
  entryPoints: ['src/bin/site.ts'],
  outfile: 'dist/host/site.mjs',
  // No command of a host prints JUnit or metrics, and every servant's ConfigMap carries this file.
  plugins: [
    { name: 'site', setup: (build) => build.onResolve({ filter: /^\.\/formats\// }, () => ({ external: true })) },
  ],
  banner: withRequire,
});
const { metafile } = await esbuild.build({
  ...common,
  entryPoints: ['src/bin/entry.ts'],
  outdir: 'dist',
  splitting: true,
  keepNames: true,
  metafile: true,
  banner: withRequire,
});
for (const file of fs.readdirSync(path.join(root, 'dist'))) {
  if (!(`dist/${file}` in metafile.outputs) && !['pods', 'host', 'brief.cjs'].includes(file))
    fs.rmSync(path.join(root, 'dist', file), { recursive: true });
}
const { COMMANDS } = await loadCommands();
await esbuild.build({
  ...common,
  entryPoints: ['src/bin/brief.ts'],
  outfile: 'dist/brief.cjs',
  format: 'cjs',
  define: { 'import.meta.url': '__url', OUTLINE: JSON.stringify(outlineOfCommands()) },
  banner: { js: "const __url=require('node:url').pathToFileURL(__filename).href;" },
  plugins: [{ name: 'brief', setup: keepBrief }],
});
// Each add-on is one file, which convert puts in a ConfigMap.
await esbuild.build({
  ...common,
  entryPoints: fs
    .readdirSync(path.join(root, 'src', 'components'))
    .map((out) => ({ in: `src/components/${out}/program.ts`, out }))
    .filter((entry) => fs.existsSync(path.join(root, entry.in))),
  outdir: 'dist/pods',
});
fs.writeFileSync(path.join(root, 'dist', 'THIRD-PARTY-LICENSES.txt'), licencesOf(Object.keys(metafile.inputs)));

async function loadCommands() {
  const outfile = path.join(root, 'dist', 'loaded.js');
  await esbuild.build({ ...common, entryPoints: ['src/commands/all.ts'], outfile, banner: withRequire });
  return import(pathToFileURL(outfile)).finally(() => fs.rmSync(outfile));
}

/** The commands' records as JSON, which leaves out their code. */
function outlineOfCommands() {
  const unused = ['hiddenFlags', 'schema', 'initial', 'joiner'];
  return JSON.stringify(COMMANDS, (key, value) => (unused.includes(key) ? undefined : value));
}

function keepBrief(build) {
  build.onResolve({ filter: /^\./ }, ({ kind }) => (kind === 'dynamic-import' ? { external: true } : undefined));
  // string-width takes longer to load and run than all the rest of --help, whose text is plain ASCII.
  build.onResolve({ filter: /^string-width$/ }, () => ({ path: 'length', namespace: 'plain-width' }));
  build.onLoad({ filter: /./, namespace: 'plain-width' }, () => ({
    contents: 'export default (text) => text.length;',
  }));
}

// For a git URL, npm first links its temporary clone into the global folder, and then unpacks the
// finished package through that link into the clone, which it deletes.
function undoGlobalLinkToThisClone() {
  const { npm_config_cache: cache, npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  // A checkout of the user's own is not in npm's cache, and a link to it is what `npm link` is for.
  const isInCache =
    cache && fs.existsSync(cache) && fs.realpathSync(root).startsWith(fs.realpathSync(cache) + path.sep);
  if (!isInCache || !prefix) return;
  const link = path.join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules', name);
  if (!fs.lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (fs.realpathSync(link) !== fs.realpathSync(root)) return;
  fs.unlinkSync(link);
  fs.mkdirSync(link);
}

function licencesOf(inputs) {
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  const notices = [...folders].sort().map((folder) => {
    const read = (file) => fs.readFileSync(path.join(root, folder, file), 'utf8');
    const { name, version, license } = JSON.parse(read('package.json'));
    const file = fs.readdirSync(path.join(root, folder)).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? read(file) : ''}`;
  });
  return notices.join(`\n${'-'.repeat(80)}\n`);
}
