import { join } from 'node:path';
import base from '../../jest.config.js';

const { maxWorkers, testTimeout: _testTimeout, ...shared } = base;
const project = { ...shared, rootDir: join(import.meta.dirname, '../..'), testPathIgnorePatterns: [] };

export default {
  maxWorkers,
  testTimeout: 90_000,
  projects: [
    { ...project, roots: ['test/slow'] },
    {
      ...project,
      displayName: 'graphql 17',
      testRegex: '/resolvers\\.spec\\.ts$',
      // Its CommonJS files, since jest cannot both import and require the others.
      moduleNameMapper: {
        '^graphql$': '<rootDir>/node_modules/graphql17/index.js',
        '^graphql/(.*?)(\\.js)?$': '<rootDir>/node_modules/graphql17/$1',
        ...base.moduleNameMapper,
      },
    },
  ],
};
