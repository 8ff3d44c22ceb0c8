import base from '../../jest.config.js';

export default {
  ...base,
  rootDir: '../..',
  roots: ['test/cluster'],
  testPathIgnorePatterns: [],
  testTimeout: 90_000,
  globalSetup: '<rootDir>/test/cluster/support/require-postgres.js',
};
