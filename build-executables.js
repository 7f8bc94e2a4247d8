// npm run executables [-- --url URL] [--out DIR] [TARGET...]: yurtctl as one file for each target, by Node's own
// single-executable support, with checksums, an SBOM and a krew manifest. docs/install.md has the rest.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import * as esbuild from 'esbuild';
import { dump } from 'js-yaml';
import { inject } from 'postject';

/** Each with Node's name for it. */
const TARGETS = {
  'linux-amd64': 'linux-x64',
  'linux-arm64': 'linux-arm64',
  'darwin-amd64': 'darwin-x64',
  'darwin-arm64': 'darwin-arm64',
  'windows-amd64': 'win-x64',
};
const THIS_MACHINE = `${process.platform.replace('win32', 'win')}-${process.arch}`;
const NODE_DIST = process.env.NODEJS_ORG_MIRROR || 'https://nodejs.org/dist';

const root = import.meta.dirname;
const read = (file) => fs.readFileSync(path.resolve(root, file), 'utf8');
const sha256 = (file) => createHash('sha256').update(fs.readFileSync(file)).digest('hex');
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 'ignore', 'pipe'] });
const { version, description, license } = JSON.parse(read('package.json'));

const { values, positionals } = parseArgs({
  options: { url: { type: 'string' }, out: { type: 'string', default: path.join(root, 'release') } },
  allowPositionals: true,
});
if (positionals.some((target) => !Object.hasOwn(TARGETS, target))) {
  console.error(`Name any of: ${Object.keys(TARGETS).join(', ')}`);
  process.exit(2);
}
const out = path.resolve(values.out);
const scratch = fs.mkdtempSync(path.join(tmpdir(), 'yurtctl-executables-'));
process.on('exit', () => fs.rmSync(scratch, { recursive: true }));
fs.mkdirSync(out, { recursive: true });

const libraries = await bundle();
const archives = [];
for (const target of positionals.length > 0 ? positionals : Object.keys(TARGETS)) {
  const signer = target.startsWith('darwin') && findSigner();
  if (signer === undefined) {
    console.error(`${target}: not built. macOS runs only signed programs, so install rcodesign, or build on a Mac.`);
    if (positionals.length > 0) process.exitCode = 1;
    continue;
  }
  archives.push({ target, file: await build(target, signer) });
  console.error(`${target}: ${path.join(out, archives.at(-1).file)}`);
}
const documents = { 'yurtctl.cdx.json': JSON.stringify(sbom(), null, 2), 'yurt.yaml': dump(krewManifest()) };
for (const [file, text] of Object.entries(documents)) fs.writeFileSync(path.join(out, file), text);
const summed = [...archives.map(({ file }) => file), ...Object.keys(documents)];
fs.writeFileSync(
  path.join(out, 'SHA256SUMS'),
  summed.map((file) => `${sha256(path.join(out, file))}  ${file}\n`).join(''),
);

/** The main script is the package's own bin. The commands are an asset, so that --help does not parse them. */
async function bundle() {
  const common = { absWorkingDir: root, bundle: true, minify: true, platform: 'node', format: 'cjs' };
  const { metafile } = await esbuild.build({
    ...common,
    entryPoints: ['src/bin/entry.ts'],
    outfile: path.join(scratch, 'entry.cjs'),
    keepNames: true,
    metafile: true,
    define: { 'import.meta.url': '__url' },
    banner: { js: "const __url=require('node:url').pathToFileURL(process.execPath).href;" },
  });
  const contents = `const source = require('node:sea').getAsset('entry.cjs', 'utf8');
    require('node:vm').compileFunction(source, ['require'], { filename: 'yurtctl' })(require);`;
  const setup = (plugin) => {
    plugin.onResolve({ filter: /dist\/entry\.js$/ }, () => ({ path: 'entry', namespace: 'asset' }));
    plugin.onLoad({ filter: /./, namespace: 'asset' }, () => ({ contents }));
  };
  await esbuild.build({
    ...common,
    entryPoints: ['bin/yurtctl.js'],
    outfile: path.join(scratch, 'main.cjs'),
    plugins: [
      { name: 'asset', setup },
      { name: 'unreached', setup: leaveUnreached },
    ],
  });
  const folders = Object.keys(metafile.inputs).flatMap(
    (input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? [],
  );
  return [...new Set(folders)].sort().map((folder) => JSON.parse(read(`${folder}/package.json`)));
}

/** dist/brief.cjs names modules that only a command would load. */
function leaveUnreached(plugin) {
  plugin.onResolve({ filter: /^\.\// }, ({ kind }) => (kind === 'dynamic-import' ? { external: true } : undefined));
}

/** As src/package.ts reads them. */
function assets() {
  const filesIn = (folder) =>
    fs
      .readdirSync(path.join(root, folder), { withFileTypes: true })
      .flatMap((entry) => (entry.isDirectory() ? filesIn(`${folder}${entry.name}/`) : [folder + entry.name]));
  const listings = ['templates/servant/', 'dist/host/'].map((folder, index) => {
    const listing = path.join(scratch, `listing-${index}`);
    fs.writeFileSync(listing, fs.readdirSync(path.join(root, folder)).join('\n'));
    return [folder, listing];
  });
  const files = ['package.json', ...['templates/', 'dist/pods/', 'dist/host/'].flatMap(filesIn)];
  return {
    ...Object.fromEntries(files.map((file) => [file, path.join(root, file)])),
    ...Object.fromEntries(listings),
    'entry.cjs': path.join(scratch, 'entry.cjs'),
  };
}

async function build(target, signer) {
  const folder = path.join(scratch, target);
  const program = path.join(folder, target.startsWith('windows') ? 'yurtctl.exe' : 'yurtctl');
  const isNative = TARGETS[target] === THIS_MACHINE;
  fs.mkdirSync(folder);
  fs.copyFileSync(isNative ? process.execPath : download(TARGETS[target]), program);
  fs.chmodSync(program, 0o755);

  const [config, output] = ['sea.json', 'sea.blob'].map((name) => path.join(scratch, name));
  const main = path.join(scratch, 'main.cjs');
  // Compiled code is good only on the platform that compiled it.
  const settings = { main, output, assets: assets(), useCodeCache: isNative, disableExperimentalSEAWarning: true };
  fs.writeFileSync(config, JSON.stringify(settings));
  run(process.execPath, '--experimental-sea-config', config);
  await inject(program, 'NODE_SEA_BLOB', fs.readFileSync(output), {
    sentinelFuse: 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2',
    machoSegmentName: 'NODE_SEA',
  });
  if (signer) run(...signer, program);

  const ofNode = `Node.js ${process.version} (MIT, and the licences of its parts)\n\nhttps://github.com/nodejs/node/blob/${process.version}/LICENSE\n`;
  fs.writeFileSync(
    path.join(folder, 'THIRD-PARTY-LICENSES.txt'),
    `${ofNode}\n${read('dist/THIRD-PARTY-LICENSES.txt')}`,
  );
  fs.copyFileSync(path.join(root, 'LICENSE'), path.join(folder, 'LICENSE'));
  const file = `yurtctl-${version}-${target}.tar.gz`;
  run('tar', '-czf', path.join(out, file), '-C', folder, ...fs.readdirSync(folder));
  return file;
}

/** Gives the path of the Node.js of that platform, in the version that runs here, once it matches its published sum. */
function download(platform) {
  const fetchFile = (name) => {
    const file = path.join(scratch, name.replace('/', '-'));
    const url = `${NODE_DIST}/${process.version}/${name}`;
    const curl = ['--fail', '--silent', '--show-error', '--location', '--output', file, url];
    const { status, stderr, error } = spawnSync('curl', curl, { encoding: 'utf8' });
    if (status !== 0) fail(`Cannot download Node.js for ${platform}: ${error?.message ?? stderr.trim()}`);
    return file;
  };
  const inside = `node-${process.version}-${platform}`;
  const name = platform.startsWith('win') ? `${platform}/node.exe` : `${inside}.tar.gz`;
  const file = fetchFile(name);
  if (!read(fetchFile('SHASUMS256.txt')).includes(`${sha256(file)}  ${name}\n`))
    fail(`${name} does not match its SHA-256 sum`);
  if (platform.startsWith('win')) return file;
  run('tar', '-xzf', file, '-C', scratch, `${inside}/bin/node`);
  return path.join(scratch, inside, 'bin/node');
}

function fail(message) {
  console.error(`error: ${message}`);
  console.error(
    'hint: Set NODEJS_ORG_MIRROR to a mirror of Node.js, or build only for this machine by naming its target.',
  );
  process.exit(1);
}

/** For a signature that names nobody. */
function findSigner() {
  const signers = [
    ['codesign', '--force', '--sign', '-'],
    ['rcodesign', 'sign'],
  ];
  return signers.find(([command]) => !spawnSync(command, ['--help']).error);
}

function sbom() {
  const component = (type, name, itsVersion, licence, purl) => ({
    ...{ type, name, version: itsVersion, purl },
    licenses: typeof licence === 'string' ? [{ expression: licence }] : undefined,
  });
  const ofNpm = (one) =>
    component('library', one.name, one.version, one.license, `pkg:npm/${one.name.replace('@', '%40')}@${one.version}`);
  const node = component('platform', 'node', process.versions.node, 'MIT', `pkg:generic/node@${process.versions.node}`);
  return {
    ...{ bomFormat: 'CycloneDX', specVersion: '1.5', version: 1 },
    metadata: { component: component('application', 'yurtctl', version, license) },
    components: [node, ...new Map(libraries.map(ofNpm).map((one) => [one.purl, one])).values()],
  };
}

function krewManifest() {
  if (!values.url) console.error('With no --url, yurt.yaml serves only `kubectl krew install --archive`.');
  const platforms = archives.map(({ target, file }) => {
    const [os, arch] = target.split('-');
    return {
      selector: { matchLabels: { os, arch } },
      uri: `${values.url?.replace(/\/$/, '') ?? 'https://unpublished.invalid'}/${file}`,
      sha256: sha256(path.join(out, file)),
      bin: os === 'windows' ? 'yurtctl.exe' : 'yurtctl',
    };
  });
  const spec = {
    version: `v${version}`,
    shortDescription: 'Convert a cluster to OpenYurt, and back',
    description,
    platforms,
  };
  return {
    apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
    kind: 'Plugin',
    metadata: { name: 'yurt' },
    spec,
  };
}
