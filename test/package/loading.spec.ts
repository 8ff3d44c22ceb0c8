import { execFileSync } from 'node:child_process';
import { buildSync } from 'esbuild';

const PACKAGES = ['ajv', 'class-validator', 'class-validator-jsonschema', 'openai', 'piscina', 'undici'];

/** Those of the packages that a new process has loaded, once it has booted the built library with these tools. */
function loadedWith(tools) {
  const script = `
    import 'reflect-metadata';
    import { createRequire } from 'node:module';
    import { NestFactory } from '@nestjs/core';
    import { OrchestratorModule, ToolRegistry } from 'nestjs-tool-orchestrator';
    import { z } from 'zod';
    const app = await NestFactory.createApplicationContext(OrchestratorModule.forRoot(), { logger: false });
    for (const tool of ${tools}) app.get(ToolRegistry).register({ name: 'look', effect: 'read', handler() {}, ...tool });
    console.log(Object.keys(createRequire(process.cwd() + '/').cache).join());
    await app.close();`;
  const files = execFileSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
  return PACKAGES.filter((name) => files.includes(`node_modules/${name}/`));
}

it.each([
  ['zod', '[{ parameters: z.object({ id: z.number() }) }]', []],
  ['JSON Schema', "[{ parameters: { type: 'object' } }]", ['ajv']],
])('loads only the packages that tools in %s need', (_kind, tools, packages) => {
  expect(loadedWith(tools)).toEqual(packages);
});

describe('in a bundle of a whole application', () => {
  function bundleAndRun(options) {
    const contents = `
      require('reflect-metadata');
      const { NestFactory } = require('@nestjs/core');
      const { Exclude } = require('class-transformer');
      const { OrchestratorModule, OrchestratorService, ToolRegistry } = require('nestjs-tool-orchestrator');
      class User { id = 1; password = 'secret' }
      Exclude()(User.prototype, 'password');
      NestFactory.createApplicationContext(OrchestratorModule.forRoot(), { logger: false, abortOnError: false }).then(async (app) => {
        app.get(ToolRegistry).register({ name: 'user', effect: 'read', parameters: { type: 'object' }, handler: () => new User() });
        const { calls } = await app.get(OrchestratorService).runPlan({ steps: [{ tool: 'user' }] });
        await app.close();
        return JSON.stringify(calls[0].result);
      }).then(console.log, (error) => console.log(error.message));`;
    const { outputFiles } = buildSync({
      stdin: { contents, resolveDir: '.' },
      bundle: true,
      // The project's own would map the package's name to its source.
      tsconfigRaw: {},
      platform: 'node',
      // The build that `npm test` makes.
      conditions: ['module-sync'],
      write: false,
      external: ['@nestjs/*', '@opentelemetry/api', 'piscina', 'reflect-metadata', 'rxjs'],
      ...options,
    });
    return execFileSync(process.execPath, { input: outputFiles[0].text, encoding: 'utf8' }).trim();
  }
  const mainFields = ['module', 'main'];

  it('hides what a class excludes', () => {
    expect(bundleAndRun({})).toBe('{"id":1}');
  });

  it('refuses to boot if it cannot see what a class excludes', () => {
    expect(bundleAndRun({ mainFields })).toContain('both builds of class-transformer');
  });
});
