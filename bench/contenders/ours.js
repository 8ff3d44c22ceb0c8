import { boot } from '../support/library.js';

export const definitionsOf = (tools) => tools.map(({ schema, ...tool }) => ({ ...tool, parameters: schema }));

export async function create({ baseURL, model, tools, stream }, options = {}) {
  const { orchestrator } = await boot(
    { model: { name: model, baseURL, apiKey: 'mock', stream }, ...options },
    definitionsOf(tools),
  );
  return async (question) => (await orchestrator.run(question)).text;
}
