const tier = (name) => ({
  displayName: name,
  testEnvironment: 'node',
  roots: [`<rootDir>/test/${name}`],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '^.+\\.ts$': ['ts-jest', { useESM: true }] },
});

export default {
  // test/run.ts builds once for all its Jest processes, which run side by side.
  globalSetup: process.env.YURTCTL_IS_BUILT ? undefined : './test/support/build.js',
  projects: ['unit', 'integration', 'e2e', 'shop', 'vm'].map(tier),
  // A backstop only: tests wait on conditions, each with a deadline and a message of its own.
  testTimeout: 15 * 60_000,
};
