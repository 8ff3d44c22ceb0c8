import { availableParallelism } from 'node:os';

export default {
  // Much of the time goes on waiting for other processes, so even two cores take two workers.
  maxWorkers: Math.max(2, availableParallelism() - 1),
  roots: ['src', 'test'],
  testRegex: '\\.spec\\.ts$',
  testPathIgnorePatterns: ['test/consumers', 'test/cluster', 'test/browser', 'test/nest11', 'test/slow'],
  modulePathIgnorePatterns: ['test/consumers'],
  testTimeout: 30_000,
  setupFiles: ['reflect-metadata'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.c?ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    '^nestjs-tool-orchestrator$': '<rootDir>/libs/orchestrator/src/index.ts',
    '^nestjs-tool-orchestrator/(sqlite|postgres)$': '<rootDir>/libs/orchestrator/src/store/$1/index.ts',
    '^nestjs-tool-orchestrator/ai-sdk$': '<rootDir>/libs/orchestrator/src/providers/ai-sdk/index.ts',
    '^nestjs-tool-orchestrator/(testing|mcp|openapi)$': '<rootDir>/libs/orchestrator/src/$1/index.ts',
    '^(\\.{1,2}/.*on-demand)\\.cjs$': ['$1.cts', '$1.cjs'],
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
};
