import { execFileSync } from 'node:child_process';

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
