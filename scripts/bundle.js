// Joins the library's modules into a few files, since Node takes longer to find hundreds of them than to run them.
import { copyFileSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { build } from 'rolldown';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.values(exports).flatMap((entry) => /^\.\/dist\/esm\/(.+)\.js$/.exec(entry.import)?.[1] ?? []);
// It stays CommonJS, so that an application's own bundler can still see what it requires.
const ON_DEMAND = 'on-demand.cjs';

rmSync('dist/esm/shared', { recursive: true, force: true });
mkdirSync('dist/esm/shared');
copyFileSync(`dist/modules/util/${ON_DEMAND}`, `dist/esm/shared/${ON_DEMAND}`);
await build({
  input: Object.fromEntries(entries.map((name) => [name, `dist/modules/${name}.js`])),
  platform: 'node',
  external: /^(?![./]|dist\/)/,
  plugins: [
    {
      name: 'on-demand',
      resolveId: (id) =>
        id.endsWith(ON_DEMAND) ? { id: resolve('dist/modules/shared', ON_DEMAND), external: 'relative' } : null,
    },
  ],
  output: { dir: 'dist/esm', chunkFileNames: 'shared/[name].js', minifyInternalExports: false },
});
