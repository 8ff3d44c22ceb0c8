// Offers every tool of each <set>.tools.jsonl to a strict mock provider, and has the mock call it by the name it was given.
import { faultsOfChatRequest } from '../../test/support/provider-rules.js';
import { readDataFolder } from '../support/data.js';
import { boot } from '../../bench/support/library.js';

let faults;
async function strictProvider(_url, { body }) {
  const request = JSON.parse(body);
  faults.push(...faultsOfChatRequest(request));
  const call = { id: 'call_1', type: 'function', function: { name: request.tools[0].function.name, arguments: '{}' } };
  return Response.json({
    choices: [{ message: request.messages.length === 1 ? { tool_calls: [call] } : { content: 'Done.' } }],
  });
}

for (const [file, tools] of [...readDataFolder()].filter(([name]) => name.endsWith('.tools'))) {
  const model = { name: 'mock', baseURL: 'http://127.0.0.1/v1', fetch: strictProvider };
  const definitions = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    parameters,
    handler() {},
  }));
  const { orchestrator, close } = await boot({ model, plans: false }, definitions);
  let accepted = 0;
  for (const { name } of tools) {
    faults = [];
    const { calls } = await orchestrator.run('Go.', { tools: [name] });
    if (calls[0].tool !== name) faults.push(`it came back as ${calls[0].tool}`);
    if (faults.length === 0) accepted++;
    else console.log(`${name}: ${faults.join('; ')}`);
  }
  await close();
  console.log(`${file}: ${accepted} of ${tools.length} accepted and mapped back`);
  if (accepted < tools.length) process.exitCode = 1;
}
