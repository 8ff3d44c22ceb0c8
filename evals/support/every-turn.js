import { readFileSync } from 'node:fs';

/**
 * The template of `npm run model` hides the tools once there are results, which would stop a contender that needs a
 * second round. This gives the same weights a template that shows them in every turn. Other models stay as they are.
 */
export async function withToolsInEveryTurn(model) {
  if (!model.name.startsWith('smollm2-tools:')) return model;
  const name = 'smollm2-every-turn';
  const template = readFileSync(new URL('every-turn.gotmpl', import.meta.url), 'utf8');
  const body = JSON.stringify({ model: name, from: model.name, template, stream: false });
  const response = await fetch(new URL('/api/create', model.baseURL), { method: 'POST', body });
  if (!response.ok) throw new Error(`Ollama refused the template: ${await response.text()}`);
  return { ...model, name };
}
