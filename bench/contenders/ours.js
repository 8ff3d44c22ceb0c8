import { boot } from '../support/library.js';

export async function create({ baseURL, model, tools }) {
  const { orchestrator } = await boot(
    { model: { name: model, baseURL, apiKey: 'mock' } },
    tools.map(({ schema, ...tool }) => ({ ...tool, parameters: schema })),
  );
  return async (question) => (await orchestrator.run(question)).text;
}
