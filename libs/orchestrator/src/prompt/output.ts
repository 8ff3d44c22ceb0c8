import { readableJson } from '../schema/arguments/loose-json.js';
import { parseJson } from '../schema/arguments/parse-arguments.js';
import { describeProblems } from '../schema/arguments/problems.js';
import { repair } from '../schema/arguments/repair.js';
import type { OutputValidator } from '../schema/results/output-schema.js';
import type { JsonObject } from '../util/json.js';
import { cut, messageOf } from '../util/text.js';

export const MOST_CORRECTIONS = 2;
/** How the message begins that asks for one. */
export const CORRECTION = 'That answer cannot be used:';

/** The schema goes in the prompt, since many providers ignore `response_format`, or refuse it beside tools. */
export function outputInstruction({ schema }: OutputValidator): string {
  return `Give your final answer as JSON only, with no other text. It must fit this JSON Schema:\n${JSON.stringify(schema)}`;
}

export async function readOutput(
  text: string,
  output: OutputValidator,
): Promise<{ value: unknown } | { fault: string }> {
  let sent: unknown;
  try {
    sent = parseAnswer(text.trim());
  } catch (error) {
    return { fault: `it is not JSON (${cut(messageOf(error), 200)})` };
  }
  const { args, problems } = repair(sent as JsonObject, output.schema);
  const checked = problems.length ? { problems } : await output.validate(args);
  return checked.problems ? { fault: describeProblems(checked.problems, 'The answer') } : checked;
}

/** Models put a sentence or a Markdown fence around the JSON. Two values would be a guess, and do not parse. */
function parseAnswer(text: string): unknown {
  try {
    return parseJson(readableJson(text) ?? text);
  } catch (error) {
    const parts = text.split('```');
    if (parts.length === 3) return parseJson(parts[1]!.replace(/^json/i, ''));
    const start = text.search(/[{[]/);
    if (start < 0) throw error;
    return parseJson(text.slice(start, Math.max(text.lastIndexOf('}'), text.lastIndexOf(']')) + 1));
  }
}
