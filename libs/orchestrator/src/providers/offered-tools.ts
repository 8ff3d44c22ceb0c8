import type { ModelCall, OpenAITool } from '../model/model.js';
import { portableSchema, type SchemaDemands } from './portable-schema.js';

const RENAMED_FIELD = /"(\w+_x[\da-f]{7})"(?=\s*:)/g;

/** For each tool that has any: the names that its fields were offered under, and their own. */
const renamedFields = new WeakMap<OpenAITool, Map<string, string>>();

/** Gives a tool in one provider's form. That is made once for each tool, and not in every request. */
export function toolFormat<T>(
  format: (tool: OpenAITool['function']) => T,
): (tool: OpenAITool, demands: SchemaDemands) => T {
  const caches = Array.from(
    { length: 4 },
    () => new WeakMap<OpenAITool, { sent: OpenAITool['function']; formatted: T }>(),
  );
  return (tool, demands) => {
    const cache = caches[(demands.plainFields ? 1 : 0) + (demands.noAdditionalProperties ? 2 : 0)]!;
    let known = cache.get(tool);
    if (!known) {
      const renamed = new Map<string, string>();
      const sent = { ...tool.function, parameters: portableSchema(tool.function.parameters, demands, renamed) };
      cache.set(tool, (known = { sent, formatted: format(sent) }));
      if (renamed.size > 0) renamedFields.set(tool, renamed);
    }
    return known.formatted;
  };
}

/** The calls with their fields' own names. A name has a digest in it, so it can be found in the text, also inside a plan. */
export function withOwnFields(calls: ModelCall[], tools: readonly OpenAITool[]): ModelCall[] {
  const names = new Map(tools.flatMap((tool) => [...(renamedFields.get(tool) ?? [])]));
  if (names.size === 0) return calls;
  const ownName = (written: string, name: string): string =>
    names.has(name) ? JSON.stringify(names.get(name)) : written;
  return calls.map((call) => ({ ...call, arguments: call.arguments.replace(RENAMED_FIELD, ownName) }));
}
