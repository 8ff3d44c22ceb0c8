// A throw-away Postgres on loopback. It is our child, and not pg_ctl's daemon, which could outlive a killed test.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, globSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { freePort } from '../../../dist/app/local-model/ollama.js';

const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
/** Postgres and PgBouncer refuse to run as root. */
export const UNPRIVILEGED = process.getuid?.() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : undefined;

export function findPostgres() {
  const { POSTGRES_BIN, PATH } = process.env;
  const folders = POSTGRES_BIN ? [POSTGRES_BIN] : [...PATH.split(delimiter), ...globSync('/usr/lib/postgresql/*/bin')];
  const found = folders.find((folder) => existsSync(join(folder, 'initdb')) && existsSync(join(folder, 'postgres')));
  if (found) return found;
  throw new Error(
    'This needs Postgres, and none is installed. Run "apt install postgresql" or "brew install postgresql", ' +
      'or set POSTGRES_BIN to the folder with initdb. No running server is needed or touched.',
  );
}

export async function query(url, text, values) {
  const client = new pg.Client(url).on('error', () => undefined);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

export async function startPostgres() {
  const bin = findPostgres();
  const folder = mkdtempSync(join(tmpdir(), 'orchestrator-postgres-'));
  if (UNPRIVILEGED) chownSync(folder, UNPRIVILEGED.uid, UNPRIVILEGED.gid);
  const options = { ...UNPRIVILEGED, cwd: folder };
  const init = ['-D', folder, '-A', 'trust', '-U', 'test', '-E', 'UTF8', '--no-locale', '--no-sync'];
  execFileSync(join(bin, 'initdb'), init, options);

  const port = await freePort();
  const urlOf = (database) => `postgres://test@127.0.0.1:${port}/${database}`;
  let server;
  let databases = 0;

  async function start() {
    const args = ['-D', folder, '-h', '127.0.0.1', '-p', `${port}`, '-k', '', '-N', '200'];
    const child = spawn(join(bin, 'postgres'), args, { ...options, stdio: 'ignore' });
    server = { child, exited: once(child, 'exit') };
    while (!(await query(urlOf('postgres'), 'SELECT').catch(() => undefined))) {
      if (child.exitCode !== null) throw new Error(`Postgres ended with ${child.exitCode} as it started.`);
      await sleep(50);
    }
  }

  /** As a crash: nothing is flushed, and the next start recovers from the log. */
  async function crash() {
    server.child.kill('SIGQUIT');
    await server.exited;
  }

  await start();
  return {
    port,
    start,
    crash,
    async newDatabase(more = '') {
      const name = `test_${++databases}`;
      await query(urlOf('postgres'), `CREATE DATABASE ${name} ${more}`);
      return urlOf(name);
    },
    async remove() {
      await crash();
      rmSync(folder, { recursive: true });
    },
  };
}
