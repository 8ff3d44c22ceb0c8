import { beforeAll } from '@jest/globals';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { stores } from '../support/stores.js';
import { postgres } from './support/setup.js';

let [url, schemas] = ['', 0];
beforeAll(async () => void (url = await postgres.newDatabase()));
Object.assign(stores, { name: 'Postgres', open: () => postgresStore(url, { schema: `test_${++schemas}` }) });

await import('../tenants.spec.js');
await import('../twins.spec.js');
await import('../workflow-tries.spec.js');
await import('../retention.spec.js');
await import('../chat-mishaps.spec.js');
