// Installs the packed library into two applications outside the checkout, and runs the main job in each.
// An argument replaces the tarball with another source, such as a git URL.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const folder = mkdtempSync(join(tmpdir(), 'consumers-'));
const npm = (cwd, ...args) =>
  execFileSync(process.execPath, [process.env.npm_execpath, ...args], { cwd, stdio: 'inherit' });

function pack() {
  npm('.', 'pack', '--silent', '--pack-destination', folder);
  return join(folder, readdirSync(folder)[0]);
}

try {
  const source = process.argv[2] ?? pack();
  for (const name of ['nest12-esm', 'nest11-cjs']) {
    const app = join(folder, name);
    cpSync(join(import.meta.dirname, name), app, { recursive: true });
    cpSync(join(import.meta.dirname, 'src'), join(app, 'src'), { recursive: true });
    npm(app, 'install', '--no-audit', '--no-fund', '--loglevel=error', source);
    npm(app, 'test');
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
