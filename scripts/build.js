import { execFileSync } from 'node:child_process';
import { existsSync, rmSync, writeFileSync } from 'node:fs';

const compiler = 'node_modules/typescript/bin/tsc';

// `npm ci --omit=dev` runs `prepare` too, without a compiler.
if (process.argv.includes('--if-possible') && !existsSync(compiler)) process.exit(0);

await import('./build-inspector.js');
rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, [compiler, '-b', 'tsconfig.build.json', 'libs/orchestrator/tsconfig.cjs.json'], {
  stdio: 'inherit',
});
await import('./bundle.js');
// The jest of a Nest 11 app cannot load ES modules, so it gets this second copy.
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
