import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import pg from 'pg';
import { freePort } from '../../dist/app/local-model/ollama.js';
import { boot, onTestEnd, read, statusesOf, tempFolder, write } from '../support/boot.js';
import { until } from '../support/time.js';
import { query, UNPRIVILEGED } from './support/postgres-server.js';
import { approve, model, restOf, user } from './support/runs.js';
import { postgres } from './support/setup.js';

const tools = [
  read('track', undefined, { resilience: { rateLimit: { calls: 2, perMs: 100 } } }),
  write('refund', undefined, { approval: true }),
];

/** A background run with a shared rate limit, approved on another replica, which so uses every kind of connection. */
async function useTwoReplicas(url) {
  const replica = () => boot({ store: postgresStore(url), model, tools });
  const [first, second] = [await replica(), await replica()];
  const { id } = await first.orchestrator.runInBackground('track track track refund', { user });
  const run = await second.orchestrator.resume(id, approve(await restOf(second, id)));
  await Promise.all([first.close(), second.close()]);
  return [run.status, ...statusesOf(run), ...first.logs, ...second.logs];
}
const ALL_WELL = ['completed', 'ok', 'ok', 'ok', 'ok'];

/** A folder with a certificate for 127.0.0.1, which a server's user can read. */
function folderWithCertificate(files = {}) {
  const cwd = tempFolder();
  const request =
    'req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
  execFileSync('openssl', request.split(' '), { cwd, stdio: 'ignore' });
  for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(cwd, name), text);
  for (const name of UNPRIVILEGED ? ['', ...readdirSync(cwd)] : [])
    chownSync(join(cwd, name), UNPRIVILEGED!.uid, UNPRIVILEGED!.gid);
  return cwd;
}
const overTls = (url, folder) => `${url}?sslmode=verify-full&sslrootcert=${join(folder, 'crt')}`;

async function startPooler(settings) {
  const [direct, port] = [await postgres.newDatabase(), await freePort()];
  const cwd = folderWithCertificate({
    users: '"test" ""',
    ini: `[databases]\n* = host=127.0.0.1 port=${postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}
unix_socket_dir =\nauth_type = trust\nauth_file = users\ndefault_pool_size = 40\n${settings}`,
  });
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const bouncer = spawn('pgbouncer', ['ini'], { ...UNPRIVILEGED, cwd, env, stdio: 'ignore' });
  await once(bouncer, 'spawn');
  onTestEnd(() => (bouncer.kill('SIGKILL'), once(bouncer, 'exit')));
  const pooled = direct.replace(postgres.port, port);
  const url = settings.includes('tls') ? overTls(pooled, cwd) : pooled;
  await until(() => query(url, 'SELECT').catch(() => undefined));

  return { url, direct };
}

it('refuses a pooler in transaction mode at boot, and leaves no setting in it', async () => {
  const { url } = await startPooler('pool_mode = transaction');
  await expect(boot({ store: postgresStore(url) })).rejects.toThrow('pool_mode = session');
  expect(await query(url, 'SHOW search_path')).toEqual([{ search_path: '"$user", public' }]);
});

it('refuses one that is busy, every time', async () => {
  const { url } = await startPooler('pool_mode = transaction');
  const done = new AbortController();
  const keepBusy = async () => {
    const client = new pg.Client(url);
    await client.connect();
    while (!done.signal.aborted) await client.query('SELECT pg_sleep(random() / 500)');
    await client.end();
  };
  const others = Promise.all(Array.from({ length: 4 }, keepBusy));
  try {
    for (let n = 0; n < 64; n++) await expect(postgresStore(url).open!()).rejects.toThrow('pool_mode = session');
  } finally {
    done.abort();
    await others;
  }
});

it.each([
  ['with its defaults', ''],
  ['told to ignore startup options', 'ignore_startup_parameters = options'],
  ['over TLS', 'client_tls_sslmode = require\nclient_tls_key_file = key\nclient_tls_cert_file = crt'],
])('works through PgBouncer in session mode, %s, and boots again', async (_name, settings) => {
  const { url, direct } = await startPooler(settings);
  expect([await useTwoReplicas(url), await useTwoReplicas(url)]).toEqual([ALL_WELL, ALL_WELL]);
  expect(await query(direct, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
});

it('encrypts every connection to Postgres, if the URL says so', async () => {
  const [direct, folder] = [await postgres.newDatabase(), folderWithCertificate()];
  const settings = { ssl_key_file: join(folder, 'key'), ssl_cert_file: join(folder, 'crt'), ssl: 'on' };
  for (const [name, value] of Object.entries(settings)) await query(direct, `ALTER SYSTEM SET ${name} = '${value}'`);
  await query(direct, 'SELECT pg_reload_conf()');
  const url = overTls(direct, folder);
  await until(() => query(url, 'SELECT').catch(() => undefined));

  await boot({ store: postgresStore(url), model, tools });
  expect(await useTwoReplicas(url)).toEqual(ALL_WELL);
  const ours =
    'SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = current_database() AND pid <> pg_backend_pid()';
  expect(await query(direct, ours)).toEqual([{ ssl: true }]);
});

it("is not upset by the application's own type parsers", async () => {
  for (const [type, parser] of [
    [20, BigInt],
    [23, String],
    [16, String],
  ] as [number, any][]) {
    const usual = pg.types.getTypeParser(type);
    pg.types.setTypeParser(type, parser);
    onTestEnd(() => pg.types.setTypeParser(type, usual));
  }
  expect(await useTwoReplicas(await postgres.newDatabase())).toEqual(ALL_WELL);
});
