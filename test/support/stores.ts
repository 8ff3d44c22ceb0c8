import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';

/** The store of the suites that run on both. `test/cluster/both-stores.spec.ts` puts Postgres here, and loads them again. */
export const stores = { name: 'SQLite', open: (): any => sqliteStore(':memory:') };
