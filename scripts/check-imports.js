// Checks the direction of the library's imports, and that no files import each other in a circle at run time.
import { globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

const LIBRARY = path.join('libs', 'orchestrator', 'src');
// A folder imports only from its own row and those below it. Types alone may come from anywhere.
const LAYERS = [
  ['index.ts'],
  ['orchestrator.module.ts'],
  ['nest', 'mcp', 'openapi', 'testing'],
  ['remote'],
  ['http', 'providers', 'telemetry'],
  ['features', 'host', 'store', 'run', 'call', 'prompt'],
  ['plan'],
  ['tools'],
  ['policies', 'model'],
  ['schema'],
  ['types', 'util'],
];
const ENGINE = ['host', 'store', 'run', 'call'];
// The engine's only files that may import a feature's code: the lists, and the fold and the views of a run's facts.
const LISTS = /^(?:call\/(?:stages|list-calls)|run\/features|run\/state\/(?:state|view)|host\/start-stages)\.ts$/;
// These compute, and do no I/O. So they may use only these packages.
const PURE_FOLDERS = {
  plan: /^node:crypto$/,
  schema: /^(?:ajv|class-transformer|class-validator|json-p3|node:util)/,
};

const nameOf = (file) => path.relative(LIBRARY, file).replaceAll(path.sep, '/');
const folderOf = (file) => nameOf(file).split('/')[0];
const layerOf = (folder) => LAYERS.findIndex((layer) => layer.includes(folder));

function importsOf(file, text) {
  return ts.createSourceFile(file, text, ts.ScriptTarget.Latest).statements.flatMap((statement) => {
    const specifier = statement.moduleSpecifier?.text;
    if (!specifier) return [];
    const target = specifier.startsWith('.') && path.join(path.dirname(file), specifier).replace(/js$/, 'ts');
    return { specifier, target, isType: (statement.importClause ?? statement).isTypeOnly };
  });
}

function faultOf(file, { specifier, target, isType }) {
  if (!file.startsWith(LIBRARY)) return target?.startsWith?.('libs') && 'the example imports the library by its name';
  const folder = folderOf(file);
  if (layerOf(folder) < 0) return `"${folder}" has no place in LAYERS`;
  if (specifier.startsWith('nestjs-tool-orchestrator')) return 'the library imports files, not its own barrel';
  if (!target) return PURE_FOLDERS[folder]?.test(specifier) === false && `${folder} has no Nest and no I/O`;
  if (isType) return false;
  if (layerOf(folderOf(target)) < layerOf(folder)) return `${folder} may not import from ${folderOf(target)}`;
  const isUnlisted = folderOf(target) === 'features' && ENGINE.includes(folder) && !LISTS.test(nameOf(file));
  return isUnlisted && 'the engine knows a feature only through its lists';
}

function circlesIn(imports) {
  const circles = [];
  const done = new Set();
  const visit = (file, trail) => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].map(nameOf).join(' -> '));
    if (trail.includes(file) || done.has(file)) return;
    for (const { target, isType } of imports.get(file) ?? []) if (target && !isType) visit(target, [...trail, file]);
    done.add(file);
  };
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

const files = globSync('{src,libs/orchestrator}/**/*.ts').filter((file) => !file.endsWith('.spec.ts'));
const texts = new Map(files.map((file) => [file, readFileSync(file, 'utf8')]));
const imports = new Map(files.map((file) => [file, importsOf(file, texts.get(file))]));
const comparesEffect = (file) =>
  file.startsWith(LIBRARY) && /effect\w* [!=]== '|[!=]== '(?:read|write|idempotent-write)'/i.test(texts.get(file));
const faults = [
  ...files.flatMap((file) =>
    imports.get(file).flatMap((one) => {
      const fault = faultOf(file, one);
      return fault ? `${file} imports ${one.specifier}: ${fault}` : [];
    }),
  ),
  ...files.filter(comparesEffect).map((file) => `${file} compares an effect's name: ask EFFECTS instead`),
  ...circlesIn(imports).map((circle) => `These import each other in a circle: ${circle}`),
];

console.log(faults.join('\n') || `Imports point the right way in ${files.length} files.`);
process.exitCode = faults.length ? 1 : 0;
