import base from '../../jest.config.js';

export default { ...base, rootDir: '../..', roots: ['test/browser'], testPathIgnorePatterns: [], testTimeout: 45_000 };
