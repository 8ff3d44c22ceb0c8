import { globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

const LIBRARY = path.join('libs', 'orchestrator', 'src');
// A folder imports only from itself and from the rows below its own.
const LAYERS = [
  ['index.ts'],
  ['orchestrator.module.ts'],
  ['nest', 'mcp', 'openapi', 'testing'],
  ['remote'],
  ['http', 'providers', 'stores', 'telemetry'],
  ['durable'],
  ['run'],
  ['prompt'],
  ['call'],
  ['plan'],
  ['tools'],
  ['policies', 'model'],
  ['schema'],
  ['core'],
];
// These compute, and do no I/O. So they may use only these packages.
const PURE_FOLDERS = {
  plan: /^node:crypto$/,
  schema: /^(?:ajv|class-transformer|class-validator|json-p3|node:util)/,
};

const folderOf = (file) => path.relative(LIBRARY, file).split(path.sep)[0].replace(/\.js$/, '.ts');
const layerOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));

function faultOf(file, specifier) {
  const target = specifier.startsWith('.') ? path.join(path.dirname(file), specifier) : undefined;
  if (!file.startsWith(LIBRARY)) {
    return target?.startsWith('libs') ? 'the example app imports the library by its package name' : undefined;
  }
  const folder = folderOf(file);
  if (layerOf(folder) < 0) return `"${folder}" has no place in LAYERS`;
  if (target) {
    const allowed = folderOf(target) === folder || layerOf(folderOf(target)) > layerOf(folder);
    return allowed ? undefined : `${folder} may not import from ${folderOf(target)}`;
  }
  if (specifier.startsWith('nestjs-tool-orchestrator')) return 'the library imports files, not its own barrel';
  if (PURE_FOLDERS[folder]?.test(specifier) === false) return `${folder} has no Nest and no I/O`;
  return undefined;
}

const files = globSync('{src,libs/orchestrator}/**/*.ts').filter((file) => !file.endsWith('.spec.ts'));
const faults = files.flatMap((file) => {
  const text = readFileSync(file, 'utf8');
  const comparesEffect =
    file.startsWith(LIBRARY) && /effect\w* [!=]== '|[!=]== '(?:read|write|idempotent-write)'/i.test(text);
  const imports = ts.preProcessFile(text).importedFiles.flatMap(({ fileName }) => {
    const fault = faultOf(file, fileName);
    return fault ? [`${file} imports ${fileName}: ${fault}`] : [];
  });
  return comparesEffect ? [...imports, `${file} compares an effect's name: ask EFFECTS instead`] : imports;
});

console.log(faults.join('\n') || `Imports point the right way in ${files.length} files.`);
process.exitCode = faults.length ? 1 : 0;
