const tier = (name) => ({
  displayName: name,
  testEnvironment: 'node',
  roots: [`<rootDir>/test/${name}`],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '^.+\\.ts$': ['ts-jest', { useESM: true }] },
});

export default {
  globalSetup: './test/support/build.js',
  projects: ['unit', 'integration', 'e2e', 'shop', 'vm'].map(tier),
  // A backstop only: tests wait on conditions, each with a deadline and a message of its own.
  testTimeout: 15 * 60_000,
};
