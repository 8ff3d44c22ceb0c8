// `npm run eval -- <case> …` runs cases/<case>.js. Without a case's name, it asks the example's model.
import { existsSync } from 'node:fs';

const named = new URL(`cases/${process.argv[2]}.js`, import.meta.url);
if (existsSync(named)) process.argv.splice(2, 1);
await import(existsSync(named) ? named.href : './cases/model.js');
