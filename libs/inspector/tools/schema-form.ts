import { parseTyped } from '../parts/typed-json.js';

/** The part of JSON Schema that a form can use. The server checks the rest. */
export interface Schema {
  type?: string | string[];
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  enum?: unknown[];
  anyOf?: Schema[];
  examples?: unknown[];
  default?: unknown;
}

export interface Field {
  name: string;
  isRequired: boolean;
  schema: Schema;
  /** A `choice` and `json` are entered as JSON. */
  kind: 'text' | 'number' | 'choice' | 'json';
  choices: unknown[];
}

export function fieldsOf({ properties = {}, required = [] }: Schema): Field[] {
  return Object.entries(properties).map(([name, whole]) => {
    const branches = whole.anyOf?.filter(({ type }) => type !== 'null');
    const schema = branches?.length === 1 ? { ...whole, ...branches[0] } : whole;
    const type = [schema.type]
      .flat()
      .filter((one) => one !== 'null')
      .join();
    const choices = schema.enum ?? (type === 'boolean' ? [true, false] : []);
    const plain = type === 'string' ? 'text' : type === 'number' || type === 'integer' ? 'number' : 'json';
    return { name, isRequired: required.includes(name), schema, choices, kind: choices.length > 0 ? 'choice' : plain };
  });
}

/** An empty field is left out. */
export function argumentsOf(fields: Field[], form: FormData): Record<string, unknown> {
  return Object.fromEntries(
    fields.flatMap(({ name, kind }, index) => {
      const text = form.get(`field${index}`) as string;
      return text === '' ? [] : [[name, kind === 'text' ? text : parseTyped(text, `"${name}"`)]];
    }),
  );
}

/** In a plan `${` would start a reference, and `$${` is the text. */
export const planOfOneCall = (tool: string, args: object): string =>
  JSON.stringify(
    { steps: [{ tool, args }] },
    (_key, value) => (typeof value === 'string' ? value.replaceAll('${', () => '$${') : value),
    2,
  );

/** From the schema's own examples and defaults, if every required field has one. */
export function sampleArguments(schema: Schema): object | undefined {
  const entries = fieldsOf(schema)
    .filter(({ isRequired }) => isRequired)
    .map(({ name, schema: own, choices }) => [name, own.examples?.[0] ?? own.default ?? choices[0]]);
  return entries.every(([, value]) => value !== undefined) ? Object.fromEntries(entries) : undefined;
}
