import type { ApprovalOptions } from '../../tools/options.js';
import type { ToolSpec } from '../../tools/tool.js';
import type { ToolContext } from '../../types/tool-context.js';
import { isObject } from '../../util/json.js';
import { logWarning } from '../../util/log.js';
import { listOf } from '../../util/text.js';

/** The language and libraries ask any object for these. */
const PROBES = new Set(['then', 'toJSON', 'length']);

/**
 * `when`, except that it holds if it reads a field which the tool does not have. After a field is renamed, `undefined > 100`
 * would otherwise let every call through without a word.
 */
export function approvalCondition(
  when: NonNullable<ApprovalOptions['when']>,
  { name, parameters }: ToolSpec,
): (args: unknown, call: ToolContext) => Promise<unknown> {
  const { properties, additionalProperties, patternProperties, anyOf, oneOf, allOf } = parameters;
  const isClosed = properties && !(additionalProperties || patternProperties || anyOf || oneOf || allOf);

  return async (args, call) => {
    if (!isClosed || !isObject(args)) return when(args, call);
    const unknown = new Set<string>();
    const get = (target: Record<string | symbol, unknown>, key: string | symbol): unknown => {
      if (typeof key === 'string' && !(key in target) && !Object.hasOwn(properties, key) && !PROBES.has(key))
        unknown.add(key);
      const value = target[key];
      // A DTO's method may use private fields, which a proxy does not have.
      return typeof value === 'function' && key !== 'constructor' ? value.bind(target) : value;
    };
    if (await when(new Proxy(args, { get }), call)) return true;
    if (unknown.size === 0) return false;
    logWarning(
      `approval.when of ${name} reads ${listOf(unknown)}, which its parameters do not have. So the call waits for approval.`,
    );
    return true;
  };
}
