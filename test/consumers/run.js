// Installs the packed library into applications outside the checkout, and runs their tests.
// An argument replaces the tarball with another source, such as a git URL.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startPostgres } from '../cluster/support/postgres-server.js';
import { followTutorial } from './tutorial.js';

/** Each application, with the folder of its sources. */
const APPS = {
  'nest12-esm': 'src',
  'nest11-cjs': 'src',
  'existing-nest12': 'existing-src',
  'existing-nest11': 'existing-src',
  vendure: 'vendure-src',
};

const folder = mkdtempSync(join(tmpdir(), 'consumers-'));
const npm = (cwd, ...args) =>
  execFileSync(process.execPath, [process.env.npm_execpath, ...args], { cwd, stdio: 'inherit' });

function pack() {
  npm('.', 'pack', '--silent', '--pack-destination', folder);
  return join(folder, readdirSync(folder)[0]);
}

const postgres = await startPostgres();
try {
  process.env.DATABASE_URL = await postgres.newDatabase();
  const source = process.argv[2] ?? pack();
  await followTutorial(folder, source);
  for (const [name, sources] of Object.entries(APPS)) {
    const app = join(folder, name);
    cpSync(join(import.meta.dirname, name), app, { recursive: true });
    cpSync(join(import.meta.dirname, sources), join(app, 'src'), { recursive: true });
    if (sources === 'existing-src') cpSync('examples/existing-app.ts', join(app, 'src', 'manual.ts'));
    npm(app, 'install', '--no-audit', '--no-fund', '--loglevel=error', source);
    npm(app, 'test');
  }
} finally {
  await postgres.remove();
  rmSync(folder, { recursive: true, force: true });
}
