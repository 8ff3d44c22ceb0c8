import { readDataFolder } from './data.js';

/** Each user message that got a reply, with the model's turns and the results that its calls got. */
function exchangesOf(messages) {
  const exchanges = [];
  for (const { role, content, tool_calls: calls } of messages) {
    if (role === 'user') exchanges.push({ question: content, turns: [], results: [] });
    else if (role === 'tool') exchanges.at(-1).results.push(content);
    else {
      const written = (calls ?? []).map(({ id, function: called }) => ({ id, ...called }));
      exchanges.at(-1).turns.push({ text: content ?? '', calls: written });
    }
  }
  // A recording may end on a result.
  for (const { turns } of exchanges) if (turns.at(-1)?.calls.length) turns.push({ text: 'The end.', calls: [] });
  return exchanges.filter(({ turns }) => turns.length > 0);
}

/** The sets of a folder of recorded conversations: `<set>.jsonl`, beside `<set>.tools.jsonl`. */
export function readRecordings(folder) {
  const files = readDataFolder(folder);
  return [...files.keys()]
    .filter((name) => files.has(`${name}.tools`))
    .map((name) => ({
      name,
      tools: files.get(`${name}.tools`),
      conversations: files.get(name).map(({ id, messages }) => ({ id, exchanges: exchangesOf(messages) })),
    }));
}
