import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from '@jest/globals';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { boot, onTestEnd, tempFolder } from '../../support/boot.js';
import { until } from '../../support/time.js';
import { readLedger, startInstance } from './instance.js';
import { startPostgres } from './postgres-server.js';

export const postgres: any = {};
beforeAll(async () => void Object.assign(postgres, await startPostgres()));
afterAll(() => postgres.remove());

/** Applications in this process, on a new database. Each argument is one's options for the store. */
export async function replicas(setup, ...stores) {
  const url = await postgres.newDatabase();
  const another = async (options = {}, more = {}) => {
    const app = await boot({ ...setup, ...more, store: postgresStore(url, options) });
    return { ...app, events: app.listen() };
  };
  const apps: any[] = [];
  for (const options of stores) apps.push(await another(options));
  return Object.assign(apps, { url, another });
}

/** Real processes, which start together on a new database. */
export async function processes(count, options = {}) {
  const settings = { ...options, url: await postgres.newDatabase(), ledger: join(tempFolder(), 'ledger') };
  const another = async () => {
    const instance = await startInstance(settings);
    onTestEnd(() => instance.end());
    return instance;
  };
  const instances = await Promise.all(Array.from({ length: count }, another));
  return {
    instances,
    another,
    url: settings.url,
    ledger: () => readLedger(settings.ledger),
    reached: (mark) => until(() => existsSync(`${settings.ledger}.${mark}`)),
    release: () => writeFileSync(`${settings.ledger}.released`, ''),
  };
}
