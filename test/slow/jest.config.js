import base from '../../jest.config.js';

export default { ...base, rootDir: '../..', roots: ['test/slow'], testPathIgnorePatterns: [], testTimeout: 90_000 };
