import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript';
import ts from 'typescript-eslint';

// A layer may import only those after it, and the files at the top of src.
const layers = [
  ...['bin', 'commands', 'checks', 'conversion', 'cli', 'agent', 'host', 'engine', 'components', 'findings'],
  ...['servant', 'cluster', 'settings', 'flags', 'releases', 'kube'],
];
// These run as a program of their own, or stand for the process.
const ownsProcess = [
  'src/bin/*.ts',
  'src/async.ts',
  'src/agent/programs/*.ts',
  'src/cli/this-machine.ts',
  'src/components/{run-in-pod,*/program}.ts',
];

const foldersIn = (layer) =>
  readdirSync(new URL(`src/${layer}/`, import.meta.url), { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name);

function mayNotImport(files, folders) {
  const patterns = [
    { regex: `^\\.\\.?/(\\.\\./)*(${folders.join('|')})/`, message: 'Imports point down only.' },
    { regex: '^node:process$', message: 'Take what you need of the process as an argument.' },
  ];
  return { files: [files], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

const above = (layer) => layers.slice(0, layers.indexOf(layer));

/** Features do not import each other, but for the one that they share. */
const apart = (layer, shared) =>
  foldersIn(layer).map((folder) =>
    mayNotImport(`src/${layer}/${folder}/**/*.ts`, [
      ...above(layer),
      ...foldersIn(layer).filter((other) => ![folder, shared].includes(other)),
    ]),
  );

const importsPointDown = [
  mayNotImport('src/*.ts', layers),
  ...layers.slice(1).map((layer) => mayNotImport(`src/${layer}/**/*.ts`, above(layer))),
  ...apart('commands', 'convert'),
  ...apart('components', 'webhooks'),
  { files: ['src/**/*.ts'], ignores: ownsProcess, rules: { 'no-restricted-globals': ['error', 'process', 'console'] } },
];

const knownImports = new Map();

/** The source files that a file imports, for their types too. */
function importsOf(file) {
  if (!knownImports.has(file)) {
    const paths = typescript.preProcessFile(readFileSync(file, 'utf8')).importedFiles.map(({ fileName }) => fileName);
    const own = paths.filter((path) => path.startsWith('.'));
    knownImports.set(file, own.map((path) => resolve(dirname(file), path.replace(/\.js$/, '.ts'))).filter(existsSync));
  }
  return knownImports.get(file);
}

/** The chain of imports from one file to another, if there is one. */
function chainOfImports(from, to, seen = new Set()) {
  for (const next of importsOf(from).filter((file) => !seen.has(file))) {
    const rest = next === to ? [to] : chainOfImports(next, to, seen.add(next));
    if (rest) return [from, ...rest];
  }
  return undefined;
}

// The usual plugin's rule overlooks imports of types, which tie two files together for a reader all the same.
const noImportCycle = {
  create: ({ filename, cwd, report }) => ({
    Program(node) {
      const cycle = chainOfImports(filename, filename)?.map((file) => relative(cwd, file));
      if (cycle) report({ node, message: `Import cycle: ${cycle.join(' -> ')}` });
    },
  }),
};

export default [
  { ignores: ['dist', 'coverage'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  ...ts.configs.recommended.map((config) => ({ ...config, files: ['test/**/*.ts'] })),
  ...ts.configs.strictTypeChecked.map((config) => ({ ...config, files: ['src/**/*.ts'] })),
  {
    files: ['src/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { own: { rules: { 'no-import-cycle': noImportCycle } } },
    rules: {
      'own/no-import-cycle': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': [
        'error',
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: ['bin/*.js'], languageOptions: { sourceType: 'commonjs' } },
  ...importsPointDown,
];
