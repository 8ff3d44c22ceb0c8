import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** The JSONL files of the folder named on the command line, by name without the extension. */
export function readDataFolder(given = process.argv[2]) {
  if (!given) {
    console.error('Name the folder of .jsonl files. The head of its file in evals/cases has their format.');
    process.exit(1);
  }
  const folder = resolve(process.env.INIT_CWD ?? '', given);
  const linesOf = (name) => readFileSync(join(folder, name), 'utf8').trim().split('\n');
  const names = readdirSync(folder).filter((name) => name.endsWith('.jsonl'));
  return new Map(names.map((name) => [name.slice(0, -'.jsonl'.length), linesOf(name).map((line) => JSON.parse(line))]));
}
