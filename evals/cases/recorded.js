// Plays a real model's recorded conversations through the engine. Each run then becomes a case, and is evaluated.
// The folder has <name>.jsonl, with { id, messages } in OpenAI's format, and their tools in <name>.tools.jsonl.
import assert from 'node:assert/strict';
import { boot, evaluate, memoryStore, scriptedModel, toCase, ToolError } from '../../bench/support/library.js';
import { readRecordings } from '../support/recordings.js';

const user = { id: 'user' };

for (const { name: set, tools, conversations } of readRecordings()) {
  const [received, cases, scripts] = [[], [], []];
  let results;
  const handlerOf = (name) => (args) => {
    received.push({ name, args });
    const result = results.shift();
    if (result.startsWith('Error: ')) throw new ToolError(result);
    return result;
  };
  const registered = tools.map((tool) => ({ ...tool, handler: handlerOf(tool.name) }));
  const { app, orchestrator, close } = await boot({ store: memoryStore(), limits: { maxTurns: 100 } }, registered);

  for (const { id, exchanges } of conversations) {
    const history = [];
    for (const exchange of exchanges) {
      results = [...exchange.results];
      const model = scriptedModel(exchange.turns);
      const run = await orchestrator.run(exchange.question, { model, user, conversationId: id });
      cases.push(toCase(run, { history }));
      history.push(...run.messages);
      scripts.push(exchange.turns);
    }
  }
  const turns = scripts.flat();
  const sent = turns.flatMap(({ calls }) =>
    calls.map((call) => ({ name: call.name, args: JSON.parse(call.arguments) })),
  );
  assert.deepEqual(received.splice(0), sent);
  console.log(
    `${set}: all ${sent.length} calls of ${conversations.length} conversations reached their tool once and unchanged.`,
  );

  const baseline = await evaluate(app, { cases, user, model: scriptedModel(turns) });
  const changed = cases.find(({ expect }) => expect.writes.length === 1);
  const [{ tool, args }] = changed.expect.writes;
  const call = scripts[cases.indexOf(changed)].flatMap(({ calls }) => calls).findLast(({ name }) => name === tool);
  const field = Object.keys(args).find((key) => typeof args[key] === 'string');
  call.arguments = JSON.stringify({ ...JSON.parse(call.arguments), [field]: 'OTHER' });
  const { regressions } = await evaluate(app, { cases, user, model: scriptedModel(turns), baseline });
  console.log(
    `${set}: ${baseline.cases.filter(({ passed }) => passed).length} of ${cases.length} cases passed, with ${received.length} methods entered. One changed argument gave ${regressions.length} regression.`,
  );
  assert.deepEqual([baseline.passRate, received, regressions], [1, [], [changed.name]]);
  await close();
}
