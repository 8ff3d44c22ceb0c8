import { filterKeys } from '../../../core/json.js';
import type { Message } from '../../../core/messages.js';
import { portableName } from '../../../core/portable-names.js';
import { forcedToolOf } from '../../../model/model-options.js';
import type { ModelOptions, OpenAITool } from '../../../model/model.js';
import type { Demands } from './demands.js';

export interface BodyParts {
  options: ModelOptions;
  history: Message[];
  tools: OpenAITool[];
  demands: Demands;
}

/** A forced call holds until the model has made one. On every turn, it would leave no way to answer. */
export function toolChoiceFor(
  { options: { params }, history, tools }: BodyParts,
  named: (name: string) => object,
): unknown {
  const forced = forcedToolOf(params);
  const since = history.slice(history.findLastIndex(({ role }) => role === 'user') + 1);
  if ((forced !== undefined || params?.tool_choice === 'required') && since.length > 0) return undefined;
  if (forced === undefined) return params?.tool_choice;
  const digested = portableName(forced, () => true);
  return named(tools.some((tool) => tool.function.name === digested) ? digested : portableName(forced));
}

/** A field that is `null` is left out, and so are those that servers refuse in a request without tools. */
export function serialiseBody(fields: Record<string, unknown>, tools: string[]): string {
  const isSent = (key: string): boolean =>
    fields[key] !== null && (tools.length > 0 || (key !== 'tool_choice' && key !== 'parallel_tool_calls'));
  const body = JSON.stringify(filterKeys(fields, isSent));
  return tools.length ? `${body.slice(0, -1)},"tools":[${tools.join(',')}]}` : body;
}
