import { beforeAll } from '@jest/globals';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { stores } from '../support/stores.js';
import { postgres } from './support/setup.js';

let [url, schemas] = ['', 0];
beforeAll(async () => void (url = await postgres.newDatabase()));
Object.assign(stores, { name: 'Postgres', open: () => postgresStore(url, { schema: `test_${++schemas}` }) });

await import('../host/tenants.spec.js');
await import('../features/retries/twins.spec.js');
await import('../features/workflow/workflow-tries.spec.js');
await import('../features/retention/retention.spec.js');
await import('../http/chat-mishaps.spec.js');
await import('../features/conversation/conversation-list.spec.js');
await import('../features/steering/steering.spec.js');
await import('../features/audit/audit.spec.js');
