// Replays a real model's recorded conversations through the engine, and counts the calls that reach their tool once and unchanged.
import { isDeepStrictEqual } from 'node:util';
import { readDataFolder } from '../support/data.js';
import { boot, memoryStore, scriptedModel, ToolError } from '../../bench/support/library.js';

const files = readDataFolder();
const counts = { conversations: 0, calls: 0, writes: 0, intact: 0, faults: 0 };

/** Each user message that got a reply, with the messages up to the next one. */
function exchangesOf(messages) {
  const exchanges = [];
  for (const message of messages) {
    if (message.role === 'user') exchanges.push({ question: message.content, rest: [] });
    else exchanges.at(-1).rest.push(message);
  }
  return exchanges.filter(({ rest }) => rest.length > 0);
}

function replyOf({ content, tool_calls: calls }) {
  return { text: content ?? '', calls: (calls ?? []).map(({ id, function: called }) => ({ id, ...called })) };
}

async function replay(conversations, tools) {
  let received = [];
  let result;
  const handlerOf = (name) => (args) => {
    received.push({ name, args });
    if (result.startsWith('Error: ')) throw new ToolError(result);
    return result;
  };
  const registered = tools.map((tool) => ({ ...tool, handler: handlerOf(tool.name) }));
  const { orchestrator, close } = await boot({ store: memoryStore(), limits: { maxTurns: 100 } }, registered);
  const writes = new Set(tools.filter(({ effect }) => effect !== 'read').map(({ name }) => name));

  for (const { id, messages } of conversations) {
    counts.conversations++;
    for (const { question, rest } of exchangesOf(messages)) {
      const turns = rest.flatMap((message, index) =>
        message.role === 'assistant' ? () => ((result = rest[index + 1]?.content), replyOf(message)) : [],
      );
      received = [];
      // A recording may end on a result.
      const model = scriptedModel([...turns, 'The recording ends here.']);
      const run = await orchestrator.run(question, { model, user: { id: 'user' }, conversationId: id });

      const recorded = rest.flatMap(({ tool_calls: calls }) => calls ?? []);
      const sent = recorded.map(({ function: { name, arguments: args } }) => ({ name, args: JSON.parse(args) }));
      counts.calls += sent.length;
      counts.writes += sent.filter(({ name }) => writes.has(name)).length;
      if (run.status === 'completed' && isDeepStrictEqual(received, sent)) counts.intact += sent.length;
      else {
        counts.faults++;
        const stopped = run.calls.filter(({ attempts }) => attempts !== 1);
        console.log(
          `${id}: ${run.status}; ${stopped.map(({ tool, error }) => `${tool}: ${error?.message ?? 'not run'}`).join('; ')}`,
        );
      }
    }
  }
  await close();
}

for (const [name, tools] of files)
  if (name.endsWith('.tools')) await replay(files.get(name.slice(0, -'.tools'.length)), tools);
console.log(
  `${counts.intact} of ${counts.calls} calls (${counts.writes} writes) in ${counts.conversations} conversations reached their tool once and unchanged.`,
);
process.exitCode = counts.faults === 0 && counts.calls > 0 ? 0 : 1;
