import { isTrue, orNull } from '../schema/foreign/keywords.js';
import type { Located, SchemaReader } from '../schema/foreign/reader.js';
import { typesOf } from '../schema/inspect.js';
import type { JsonSchema } from '../schema/validator.js';
import { isObject, setOwn, withoutUndefined } from '../util/json.js';
import { listOf, quote } from '../util/text.js';
import type { Encoding } from './styles.js';

export const JSON_TYPE = /^(?:[^;]*[/+]json|\*\/\*)\s*(?:;|$)/i;

/** In the order that they are preferred. */
const KINDS = {
  json: JSON_TYPE,
  form: /^application\/x-www-form-urlencoded/i,
  multipart: /^multipart\/form-data/i,
  text: /^text\//i,
};

export interface Body {
  kind: keyof typeof KINDS;
  type: string;
  isRequired: boolean;
  /** The argument that holds it. Without one, it is all the arguments that are no parameters. */
  argument?: string;
  encodings: Record<string, Encoding>;
}

const MOST_LEVELS = 8;

/** The tool's parameters with the fields of its body, or with the body as one of them. It throws for a body that a model cannot write. */
export function withBody(
  others: JsonSchema,
  { value, file }: Located & { value: Record<string, any> },
  reader: SchemaReader,
): { body: Body; schema: JsonSchema } | undefined {
  const types = Object.keys(value.content ?? {});
  if (types.length === 0) return undefined;
  const [kind, type] =
    Object.entries(KINDS).flatMap(([name, form]) =>
      types.filter((one) => form.test(one)).map((one) => [name as Body['kind'], one] as const),
    )[0] ?? [];
  if (!kind || !type) throw new Error(`its body is ${listOf(types)}, and only JSON, forms and text can be sent`);

  const media = value.content[type] ?? {};
  const whole = kind === 'text' ? { type: 'string' } : reader.read({ value: media.schema, file });
  const object = kind === 'text' ? undefined : asObject(whole, reader);
  if (kind === 'json' && reader.follow(whole).format === 'binary')
    throw new Error('its body is a file, which a model cannot give');
  if (object) completeFields(object, type, reader);
  if (object && kind === 'multipart') dropFiles(object, reader);
  // Many documents say nothing, though their bodies have required fields.
  const mayLeaveOut = String(value.required) === 'false' && !!object?.required?.length;
  const isRequired = isTrue(value.required) || (!mayLeaveOut && !!object?.required?.length);
  const body = {
    kind,
    type: type.includes('*') ? 'application/json' : type,
    isRequired,
    encodings: encodingsOf(media),
  };
  const { properties = {}, required = [] } = others;

  const names = Object.keys(object?.properties ?? {});
  if (object && !mayLeaveOut && names.length > 0 && !names.some((name) => Object.hasOwn(properties, name))) {
    const merged = {
      properties: { ...properties, ...object.properties },
      required: [...required, ...object.required!],
    };
    // The path's arguments count as fields of the flat object too.
    const minProperties = typeof object.minProperties === 'number' ? object.minProperties + required.length : undefined;
    return { body, schema: { ...others, ...withoutUndefined({ ...object, minProperties }), ...merged } };
  }
  const argument = Object.hasOwn(properties, 'body') ? 'requestBody' : 'body';
  const field = kind === 'multipart' && object ? { type: 'object', ...withoutUndefined(object) } : whole;
  return {
    body: { ...body, argument },
    schema: {
      ...others,
      properties: { ...properties, [argument]: field },
      required: isRequired ? [...required, argument] : required,
    },
  };
}

const isFreeForm = ({ properties = {}, required = [] }: JsonSchema): boolean =>
  Object.keys(properties).length + required.length === 0;

/** The fields of a schema that can only be an object, with those of its `allOf` and of each branch of its `anyOf`. */
function asObject(schema: JsonSchema, reader: SchemaReader, levels = MOST_LEVELS): JsonSchema | undefined {
  const own = reader.follow(schema);
  if (levels === 0 || typesOf(own)?.includes('object') === false || own.items) return undefined;
  const read = (list: readonly JsonSchema[] = []): (JsonSchema | undefined)[] =>
    list.filter(({ type }) => type !== 'null').map((part) => asObject(part, reader, levels - 1));
  const [parts, branches] = [read(own.allOf), read(own.anyOf)] as [JsonSchema[], JsonSchema[]];
  if ([...parts, ...branches].some((part) => !part)) return undefined;
  if (branches.length === 1) parts.push(branches.pop()!);

  // What only one branch says of a field must not hold in the others.
  const fields = (all: JsonSchema[], joint: 'anyOf' | 'allOf'): Record<string, JsonSchema> => {
    const byName = Map.groupBy(
      all.flatMap(({ properties = {} }) => Object.entries(properties)),
      ([name]) => name,
    );
    return Object.fromEntries(
      Array.from(byName, ([name, forms]) => [
        name,
        forms.length === 1 ? forms[0]![1] : { [joint]: forms.map(([, form]) => form) },
      ]),
    );
  };
  const choices = [
    ...parts.flatMap(({ allOf = [] }) => allOf),
    ...parts.flatMap(({ anyOf }) => (anyOf ? { anyOf } : [])),
  ];
  const anyOf =
    branches.length > 0
      ? branches.map(({ additionalProperties: _others, ...branch }) => ({
          type: 'object',
          ...withoutUndefined(branch),
        }))
      : undefined;
  return {
    properties: { ...fields(branches, 'anyOf'), ...fields([own, ...parts], 'allOf') },
    required: [...new Set([own, ...parts].flatMap(({ required = [] }) => required))],
    additionalProperties:
      [own, ...parts, ...branches].map((one) => one.additionalProperties || one.unevaluatedProperties).find(Boolean) ??
      (branches.some(isFreeForm) || undefined),
    minProperties: own.minProperties,
    anyOf,
    allOf: choices.length > 0 ? choices : undefined,
  };
}

/** A name can be required without being declared, and in a merge patch `null` removes a field. */
function completeFields(object: JsonSchema, type: string, reader: SchemaReader): void {
  const properties = object.properties!;
  object.required = object.required!.filter((name) => Object.hasOwn(properties, name) || !reader.omitted.has(name));
  for (const name of object.required) if (!Object.hasOwn(properties, name)) setOwn(properties, name, {});
  if (type.includes('merge-patch'))
    for (const [name, field] of Object.entries(properties)) setOwn(properties, name, orNull(field));
}

function holdsFile(written: unknown, reader: SchemaReader, levels = MOST_LEVELS): boolean {
  if (!isObject(written) || levels === 0) return false;
  const { format, items, anyOf = [], allOf = [] } = reader.follow(written);
  return format === 'binary' || [items, ...anyOf, ...allOf].some((part) => holdsFile(part, reader, levels - 1));
}

function dropFiles({ properties = {}, required = [] }: JsonSchema, reader: SchemaReader): void {
  for (const [name, field] of Object.entries(properties)) {
    if (!holdsFile(field, reader)) continue;
    if (required.includes(name) || Object.keys(properties).length === 1)
      throw new Error(`its body needs the file ${quote(name)}, which a model cannot give`);
    delete properties[name];
  }
}

function encodingsOf({ encoding }: { encoding?: unknown }): Body['encodings'] {
  const entries = Object.entries<any>(isObject(encoding) ? encoding : {}).flatMap(
    ([name, one]): [string, Encoding][] => {
      const { style, explode, contentType } = one ?? {};
      if (style ?? explode !== undefined)
        return [[name, { style, explode: explode === undefined ? undefined : isTrue(explode) }]];
      return /json$/i.test(contentType) ? [[name, { isJson: true }]] : [];
    },
  );
  return Object.fromEntries(entries);
}
