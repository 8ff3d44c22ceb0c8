import { remoteValidator } from '../schema/json-schema.js';
import type { JsonSchema } from '../schema/validator.js';
import type { ToolDeclaration } from '../tools/create-tool.js';
import type { ToolDefinition, ToolRegistry } from '../tools/registry.js';
import { ConfigurationError } from '../types/errors.js';
import { aFunction, aString } from '../util/check-options.js';

/** What every source of remote tools takes. */
export interface SourceOptions<Listed> {
  /** Put before each tool's name. Default: the source's key and `_`. */
  prefix?: string;
  /**
   * Changes how a tool is registered, such as its `effect`, `approval` or `resilience`. `false` leaves it out. A very
   * large schema fills each prompt, so give that tool smaller `parameters`.
   */
  configure?: (tool: Listed) => Partial<Omit<ToolDefinition, 'handler' | 'name' | 'plan'>> | false | undefined;
}

export const SOURCE_RULES = { prefix: aString, configure: aFunction };

/** `definition` has schemas that `SchemaReader` has made, and `changes` are from `configure`. */
export function declareRemote(
  registry: ToolRegistry,
  definition: ToolDefinition & { parameters: JsonSchema },
  changes: Partial<ToolDefinition> | undefined,
): ToolDeclaration {
  const { name, handler, parameters } = definition;
  const declaration = registry.declare({ sendsOut: true, ...definition, ...changes, name, handler });
  const isOwn = (changes?.parameters ?? parameters) === parameters;
  return isOwn ? { ...declaration, createValidator: () => remoteValidator(parameters) } : declaration;
}

/** A promise would pass for options that change nothing, and so drop an approval or an exclusion without a word. */
export function configured<Listed>(
  { configure }: SourceOptions<Listed>,
  tool: Listed,
): ReturnType<NonNullable<typeof configure>> {
  const changes = configure?.(tool);
  if (changes instanceof Promise)
    throw new ConfigurationError('"configure" must not be async. Load what it needs before, as in forRootAsync().');
  return changes;
}
