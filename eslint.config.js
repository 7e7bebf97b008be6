import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';
import { importCyclesRule } from './eslint.import-cycles.js';

// Each layer may import only from those after it. `core` reads a step's async iterable through `sources`.
const LAYERS = [
  'graph',
  'checkpoint',
  'flow',
  'nodes',
  'options',
  'policies',
  'scheduling',
  ['core', 'sources'],
  'util',
];

const layerRules = LAYERS.map((layer, index) => ({
  files: [layer].flat().map((directory) => `lib/${directory}/**`),
  rules: {
    'no-restricted-syntax': [
      'error',
      {
        selector:
          ':matches(PropertyDefinition[static=false], AssignmentExpression[left.object.type=ThisExpression]) > ArrowFunctionExpression',
        message: 'V8 makes this closure in old space, where it keeps a finished flow in memory. Use bind.',
      },
    ],
    '@typescript-eslint/no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            regex: `^(\\.\\./)+(${['index', ...LAYERS.slice(0, index)].flat().join('|')})(/|$)`,
            message: 'Imports point down the layers only.',
          },
          { regex: '^rxjs/internal', message: "Use RxJS's public API." },
          { regex: '^node:', allowTypeImports: true, message: 'This code also runs in browsers.' },
        ],
      },
    ],
  },
}));

const ERASABLE_SYNTAX = {
  selector:
    'TSParameterProperty, TSEnumDeclaration[declare!=true], TSModuleDeclaration[declare!=true], TSImportEqualsDeclaration, TSExportAssignment, TSTypeAssertion',
  message: 'Node runs this file by stripping its types, and does not support this syntax.',
};

const AWAITED_FAST_CHECK = {
  selector:
    ':not(AwaitExpression, ReturnStatement, ArrowFunctionExpression) > CallExpression[callee.object.name=fc][callee.property.name=/^(assert|sample|statistics)$/]',
  message: 'This fast-check function returns a promise. Await or return it.',
};

export default defineConfig(
  { ignores: ['dist', 'coverage', '**/.cache'] },
  js.configs.recommended,
  typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/no-unused-vars': [
        'error',
        { argsIgnorePattern: '^_', varsIgnorePattern: '^_', ignoreRestSiblings: true },
      ],
    },
  },
  { files: ['**/*.js'], extends: [typescript.configs.disableTypeChecked] },
  {
    files: ['lib/**'],
    plugins: { local: { rules: { 'import-cycles': importCyclesRule } } },
    rules: {
      'local/import-cycles': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  ...layerRules,
  { files: ['spec/**'], rules: { 'no-restricted-syntax': ['error', AWAITED_FAST_CHECK] } },
  {
    // Not `erasableSyntaxOnly`, which would also apply to lib/, since these files import it.
    files: ['benchmarks/**', 'examples/**', 'build.ts', '*.config.ts'],
    rules: {
      'no-restricted-syntax': ['error', ERASABLE_SYNTAX],
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '^(\\.\\./)+lib/', message: "Import from 'rx-activity', which resolves to dist/." },
          ],
        },
      ],
    },
  },
  {
    // An async function with no await is the plainest way to write a body that returns a promise.
    files: ['spec/**', 'benchmarks/**'],
    rules: { '@typescript-eslint/require-await': 'off' },
  },
);
