import { isObject } from '../../core/json.js';
import { inWords, looseName } from '../../core/text.js';
import { dereference } from '../../schema/inspect.js';
import type { JsonSchema } from '../../schema/validator.js';
import type { Tool } from '../tool.js';

/** The names, descriptions and allowed values of a schema's fields. */
function schemaText(schema: unknown, levels = 5): string {
  if (!isObject(schema) || levels === 0) return '';
  const {
    description,
    properties = {},
    items,
    enum: values = [],
    anyOf = [],
    oneOf = [],
    $defs = {},
  } = schema as JsonSchema;
  const children = [...Object.values(properties), items, ...anyOf, ...oneOf, ...Object.values($defs)];
  const words = [
    description,
    ...Object.keys(properties),
    ...values.slice(0, 50).filter((value) => typeof value === 'string'),
  ];
  return [...words, ...children.map((child) => schemaText(child, levels - 1))].join(' ');
}

/** A tool's text by field, as lexical ranking reads it. */
export function fieldsOf({ spec, offered }: Tool): Record<'name' | 'description' | 'examples' | 'schemas', string> {
  return {
    name: spec.name,
    description: `${spec.description} ${spec.group ?? ''}`,
    examples: spec.examples?.join('\n') ?? '',
    schemas: `${schemaText(offered)} ${schemaText(spec.returns)}`,
  };
}

/** What an embedder reads of a tool. Each example has a vector of its own. */
export function passagesOf({ spec }: Tool): string[] {
  return [`${inWords(spec.name)}: ${spec.description}`, ...(spec.examples ?? [])];
}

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
