// Sends real calls through the whole engine, and counts those that reach their handler unchanged.
// Each line of the folder's JSONL files is { id, tool, args }.
import { isDeepStrictEqual } from 'node:util';
import { readDataFolder } from '../support/data.js';
import { boot, callsTool, scriptedModel } from '../../bench/support/library.js';

const records = [...readDataFolder().values()].flat();
const { orchestrator, registry, close } = await boot();
let unchanged = 0;
for (const { id, tool, args } of records) {
  let received;
  registry.register({ ...tool, effect: 'read', handler: (given) => void (received = given) });
  const { calls } = await orchestrator.run('Go.', { model: scriptedModel([callsTool(tool.name, args), 'Done.']) });
  registry.unregister(tool.name);
  if (isDeepStrictEqual(received, args)) unchanged++;
  else console.log(`${id}: ${calls[0].error?.message ?? `changed to ${JSON.stringify(received)}`}`);
}
await close();
console.log(`${unchanged} of ${records.length} calls reached their handler unchanged.`);
process.exitCode = unchanged === records.length ? 0 : 1;
