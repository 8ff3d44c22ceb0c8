// `npm run eval -- <name> …` runs eval-<name>.js. Without such a name, it asks the example's model.
import { existsSync } from 'node:fs';

const named = new URL(`eval-${process.argv[2]}.js`, import.meta.url);
if (existsSync(named)) process.argv.splice(2, 1);
await import(existsSync(named) ? named.href : './eval.js');
