import type { OpenAITool } from '../model/model.js';
import { MOST_LEVELS, portableSchema } from './portable-schema.js';

/** About 30,000 tokens, for the schemas of all the tools of a request. */
const MOST_CHARS = 120_000;

type Form = { tool: OpenAITool; chars: number };

/** Each tool's forms, by how many levels of objects they spell out. */
const forms = new WeakMap<OpenAITool, Form[]>();

function formOf(whole: OpenAITool, mostLevels: number): Form {
  if (!forms.has(whole)) forms.set(whole, []);
  const known = forms.get(whole)!;
  if (!known[mostLevels]) {
    const parameters = portableSchema(whole.function.parameters, { mostLevels });
    const tool = mostLevels === MOST_LEVELS ? whole : { ...whole, function: { ...whole.function, parameters } };
    known[mostLevels] = { tool, chars: JSON.stringify(parameters).length };
  }
  return known[mostLevels];
}

/**
 * Providers take no references, so entities that refer to each other are written out again at every level. Past the
 * budget, the tools that take more than their share name the fields of their deepest objects, and no more.
 */
export function withinToolBudget(tools: OpenAITool[]): OpenAITool[] {
  let sent = tools.map((tool) => formOf(tool, MOST_LEVELS));
  const isOver = (): boolean => sent.reduce((sum, { chars }) => sum + chars, 0) > MOST_CHARS;
  if (!isOver()) return tools;
  for (let levels = MOST_LEVELS - 1; levels > 0 && isOver(); levels--)
    sent = sent.map((form, index) => (form.chars > MOST_CHARS / tools.length ? formOf(tools[index]!, levels) : form));
  return sent.map(({ tool }) => tool);
}
