import { forcedToolOf } from '../../../model/model-options.js';
import type { ModelOptions, OpenAITool } from '../../../model/model.js';
import type { Message } from '../../../types/messages.js';
import { filterKeys } from '../../../util/json.js';
import { portableName } from '../../../util/portable-names.js';
import type { Demands } from './demands.js';

const END_OF_TOOLS = Buffer.from(']}');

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

/** A tool as an element of the body's list. Tools are most of a request, so they are encoded only once. */
export const encodeTool = (tool: object): Buffer => Buffer.from(`${JSON.stringify(tool)},`);

/** A field that is `null` is left out, and so are those that servers refuse in a request without tools. */
export function serialiseBody(fields: Record<string, unknown>, tools: Buffer[]): Buffer {
  const isSent = (key: string): boolean =>
    fields[key] !== null && (tools.length > 0 || (key !== 'tool_choice' && key !== 'parallel_tool_calls'));
  const json = JSON.stringify(filterKeys(fields, isSent));
  if (tools.length === 0) return Buffer.from(json);
  const lastTool = tools.at(-1)!.subarray(0, -1);
  return Buffer.concat([Buffer.from(`${json.slice(0, -1)},"tools":[`), ...tools.slice(0, -1), lastTool, END_OF_TOOLS]);
}
