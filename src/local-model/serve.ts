import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { LOCAL_MODEL_FILE, type LocalModel } from './address.js';
import { startWithModel } from './install.js';

async function serve(): Promise<void> {
  const { ollama, name } = await startWithModel();
  const model: LocalModel = { name, baseURL: `${ollama.url}/v1` };
  writeFileSync(LOCAL_MODEL_FILE, JSON.stringify(model));
  process.once('exit', () => rmSync(LOCAL_MODEL_FILE, { force: true }));
  console.log(`Serving ${name} at ${model.baseURL}. Ctrl-C stops it. In another terminal:`);
  console.log('  npm run ask -- "What are the orders of the customer with phone 13800138000?"');

  await once(ollama.server, 'exit');
  throw new Error(`Ollama stopped. Its log is in ${ollama.logFile}.`);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => process.exit(0));

await serve().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
