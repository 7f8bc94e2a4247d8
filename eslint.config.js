import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

// A layer may import only those after it.
const layers = ['cli', 'commands', 'host', 'checks', 'addons', 'plan', 'servant', 'cluster', 'releases', 'kube'];

const importsPointDown = [...layers, undefined].slice(1).map((layer, index) => ({
  files: [layer ? `src/${layer}/**/*.ts` : 'src/*.ts'],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            regex: `^\\.\\.?/(\\.\\./)*(${layers.slice(0, index + 1).join('|')})/`,
            message: 'Imports point down only.',
          },
          { regex: '^node:process$', message: 'Only src/cli touches the process.' },
        ],
      },
    ],
    'no-restricted-globals': ['error', 'process', 'console'],
  },
}));

export default [
  { ignores: ['dist', 'coverage'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  ...ts.configs.recommended.map((config) => ({ ...config, files: ['test/**/*.ts'] })),
  ...ts.configs.strictTypeChecked.map((config) => ({ ...config, files: ['src/**/*.ts'] })),
  {
    files: ['src/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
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
