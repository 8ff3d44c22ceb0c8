// Bundles the inspector into one page, as a module that both builds of the library can import.
import { createHash } from 'node:crypto';
import { existsSync, globSync, readFileSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

const TARGET = 'libs/orchestrator/src/http/inspector/page.generated.ts';
const BUNDLED = ['preact', '@dagrejs/dagre', 'eventsource-parser', 'marked'];

const bundle = (file) =>
  buildSync({
    entryPoints: [`libs/inspector/${file}`],
    bundle: true,
    minify: true,
    write: false,
    legalComments: 'none',
  }).outputFiles[0].text;
const hashOf = (text) => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
const [script, style] = [bundle('main.tsx'), bundle('styles/index.css')];
const licences = BUNDLED.map(
  (name) => `${name}\n\n${readFileSync(globSync(`node_modules/${name}/LICENSE*`)[0], 'utf8')}`,
).join('\n');

const page = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Orchestrator inspector</title><link rel="icon" href="data:,"><style>${style}</style>
<body><script>${script}</script></body></html>
<!--\n${licences}-->`;
const policy = `default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`;

const source = `export const PAGE: string = ${JSON.stringify(page)};\nexport const CONTENT_SECURITY_POLICY: string = ${JSON.stringify(policy)};\n`;
// An unchanged file keeps the compiler's work.
if (!existsSync(TARGET) || readFileSync(TARGET, 'utf8') !== source) writeFileSync(TARGET, source);
