import { dereference } from '../../schema/inspect.js';
import type { JsonSchema } from '../../schema/validator.js';
import { isObject } from '../../util/json.js';
import { inWords, looseName } from '../../util/text.js';
import type { Tool } from '../tool.js';

/** A remote tool's result may reach hundreds of types, of which the far ones say nothing of the tool. */
const MOST_SCHEMA_CHARS = 4_000;

/** The names, descriptions and allowed values of a schema's fields, the outermost first. */
function schemaText(root: JsonSchema | undefined): string {
  let text = '';
  const parts = new Set<unknown>([root]);
  for (const part of parts) {
    if (text.length > MOST_SCHEMA_CHARS) break;
    if (!isObject(part)) continue;
    const {
      description = '',
      properties = {},
      items,
      enum: values = [],
      anyOf = [],
      oneOf = [],
      allOf = [],
      $ref,
    } = part as JsonSchema;
    text += ` ${[description, ...Object.keys(properties), ...values.slice(0, 50).filter((value) => typeof value === 'string')].join(' ')}`;
    for (const child of [
      ...Object.values(properties),
      items,
      ...anyOf,
      ...oneOf,
      ...allOf,
      $ref && dereference({ $ref }, root!),
    ])
      parts.add(child);
  }
  return text;
}

/** A tool's text by field, as lexical ranking reads it. */
export function fieldsOf({ spec, offered }: Tool): Record<'name' | 'description' | 'schemas', string> {
  return {
    name: spec.name,
    description: `${spec.description} ${spec.group ?? ''}`,
    schemas: `${schemaText(offered)} ${schemaText(spec.returns)}`,
  };
}

/** What an embedder reads of a tool. */
export const passageOf = ({ spec }: Tool): string => `${inWords(spec.name)}: ${spec.description}`;

export const neededBy = ({ offered }: Tool): string[] => (offered.required ?? []).map(looseName);

/** The fields that a tool returns without having been given them. */
export function producedBy({ spec: { returns }, offered }: Tool): string[] {
  const root = returns && dereference(returns, returns);
  const record = root?.items ? dereference(root.items, returns!) : root;
  const given = new Set(Object.keys(offered.properties ?? {}).map(looseName));
  return Object.keys(record?.properties ?? {})
    .map(looseName)
    .filter((field) => !given.has(field));
}
