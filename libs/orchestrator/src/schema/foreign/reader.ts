import { isObject, isPlainObject, setOwn } from '../../util/json.js';
import { pointAt } from '../inspect.js';
import type { JsonSchema } from '../validator.js';
import { isTrue, orDigits, orNull, plainKeywords } from './keywords.js';
import { cutLoops } from './loops.js';

/** A part of a document, with the file that its references start from. */
export interface Located {
  value: unknown;
  file?: string;
}

/** `undefined` for a reference that leads nowhere, or to where it may not be followed. */
export type Resolver = (ref: string, file: string | undefined) => Located | undefined;

const MOST_LEVELS = 100;
const MOST_HOPS = 16;
/** Beside `properties`, the keywords under which a schema that has been read has others. */
const HOLD_SCHEMAS = ['items', 'prefixItems', 'anyOf', 'allOf', 'additionalProperties', 'unevaluatedProperties'];

/**
 * Reads the schemas of one document into JSON Schema 2020-12. They come from any language and any draft, and are often
 * sloppy. A rule that cannot be read is left out, since the tool's own server will check it.
 * References stay references, and each target is read once, however many schemas use it.
 */
export class SchemaReader {
  private readonly names = new Map<object, string>();
  private readonly definitions = new Map<string, JsonSchema>();
  private readonly unread: [string, Located][] = [];
  private readonly uses = new WeakMap<object, string[]>();
  private readonly open = new Set<object>();
  private readonly seen = new WeakSet<object>();
  /** The names of the fields that were left out. */
  readonly omitted = new Set<string>();
  private readonly taken = new Set<string>();

  /** A field that is `readOnly` is no part of a request, and one that is `writeOnly` no part of a result. */
  constructor(
    private readonly resolve: Resolver,
    private readonly without?: 'readOnly' | 'writeOnly',
  ) {}

  read({ value, file }: Located, isDefinition = false): JsonSchema {
    if (!isObject(value)) return value === false ? { not: {} } : {};
    // YAML's anchors and dereferencing libraries make objects that are shared, or hold themselves.
    const isShared = this.open.has(value) || (!isDefinition && value.properties !== undefined && this.seen.has(value));
    if (isShared || this.open.size >= MOST_LEVELS) return this.referenceTo({ value, file }, 'part');
    this.open.add(value);
    this.seen.add(value);
    const plain = this.without === 'readOnly' ? orDigits(plainKeywords(value)) : plainKeywords(value);
    const schema = Object.assign(plain, this.fieldsOf(value, file), this.partsOf(value, file));
    this.open.delete(value);
    return isTrue(value.nullable) && Object.keys(schema).length > 0 ? orNull(schema) : schema;
  }

  /** What a schema that has been read refers to, with the keywords beside its reference. */
  follow(schema: JsonSchema): JsonSchema {
    let current = schema;
    for (let hops = 0; current.$ref && hops < MOST_HOPS; hops++) {
      const { $ref, ...beside } = current;
      const target = this.definition(nameIn($ref!));
      current = { ...target, ...beside };
      if (target.properties && beside.properties) current.properties = { ...target.properties, ...beside.properties };
      if (target.required && beside.required) current.required = [...target.required, ...beside.required];
    }
    return current;
  }

  /** The schema with the `$defs` that it needs, which it shares with the document's other schemas. */
  complete(schema: JsonSchema): JsonSchema {
    const needed = new Set(referencesIn(schema));
    const $defs: Record<string, JsonSchema> = {};
    for (const name of needed) {
      const definition = this.definition(name);
      setOwn($defs, name, definition);
      if (!this.uses.has(definition)) this.uses.set(definition, referencesIn(definition));
      for (const other of this.uses.get(definition)!) needed.add(other);
    }
    return needed.size > 0 ? { ...schema, $defs } : schema;
  }

  private definition(name: string): JsonSchema {
    const fresh: JsonSchema[] = [];
    for (let next = this.unread.pop(); next; next = this.unread.pop()) {
      fresh.push(this.read(next[1], true));
      this.definitions.set(next[0], fresh.at(-1)!);
    }
    cutLoops(fresh, (ref) => this.definitions.get(nameIn(ref))!);
    return this.definitions.get(name)!;
  }

  private referenceTo(target: Located, wanted: string): JsonSchema {
    const value = target.value as object;
    if (!this.names.has(value)) {
      const plain = wanted.replace(/[^\w.-]/g, '_');
      const name = this.taken.has(plain) ? `${plain}-${this.names.size}` : plain;
      this.names.set(value, name);
      this.taken.add(name);
      this.unread.push([name, target]);
    }
    return { $ref: `#/$defs/${this.names.get(value)}` };
  }

  private fieldsOf(value: Record<string, unknown>, file: string | undefined): JsonSchema {
    const schema: JsonSchema = {};
    const required = new Set(Array.isArray(value.required) ? value.required.map(String) : []);
    for (const [name, field] of isPlainObject(value.properties) ? Object.entries(value.properties) : []) {
      const [wrapped] = Array.isArray((field as JsonSchema)?.allOf) ? (field as JsonSchema).allOf! : [];
      const marks = (followRefs(this.resolve, { value: wrapped ?? field, file })?.value ?? {}) as Record<
        string,
        unknown
      >;
      // Draft 3 said so on the field.
      if (isTrue(marks.required)) required.add(name);
      if (this.without && isTrue((field as typeof marks)?.[this.without] ?? marks[this.without])) {
        required.delete(name);
        this.omitted.add(name);
      } else setOwn((schema.properties ??= {}), name, this.read({ value: field, file }));
    }
    if (required.size > 0) schema.required = [...required];

    // Without some of its rules, a schema that forbids all else would refuse what those allow.
    const hasUnreadRules = value.patternProperties ?? value.if ?? value.dependentSchemas;
    for (const key of ['additionalProperties', 'unevaluatedProperties']) {
      const rest = hasUnreadRules && (value[key] !== undefined || key === 'additionalProperties') ? true : value[key];
      if (isObject(rest)) schema[key] = this.read({ value: rest, file });
      else if (rest !== undefined) schema[key] = rest !== false && rest !== 'false';
    }
    return schema;
  }

  private partsOf(value: Record<string, unknown>, file: string | undefined): JsonSchema {
    const schema: JsonSchema = {};
    const readAll = (list: unknown): JsonSchema[] | undefined =>
      Array.isArray(list) && list.length > 0 ? list.map((one) => this.read({ value: one, file })) : undefined;
    const tuple = readAll(value.prefixItems ?? value.items);
    if (tuple) schema.prefixItems = tuple;
    if (isPlainObject(value.items)) schema.items = this.read({ value: value.items, file });

    // The branches of a `oneOf` often overlap, and are told apart by a rule that is not in the schema.
    const [anyOf, other] = [readAll(value.oneOf), readAll(value.anyOf)].filter((list) => list !== undefined);
    const allOf = [...(readAll(value.allOf) ?? []), ...(other ? [{ anyOf: other }] : [])];
    const target = typeof value.$ref === 'string' ? this.resolve(value.$ref, file) : undefined;
    const reference = isObject(target?.value) && this.referenceTo(target, (value.$ref as string).split('/').at(-1)!);
    return Object.assign(schema, anyOf && { anyOf }, allOf.length > 0 && { allOf }, reference);
  }
}

/** Past any object that is only a reference. `undefined` if they lead nowhere, or in a circle. */
export function followRefs(resolve: Resolver, start: Located): Located | undefined {
  let current: Located | undefined = start;
  for (let hops = 0; current && hops < MOST_HOPS; hops++) {
    const { value, file }: Located = current;
    if (!isObject(value) || typeof value.$ref !== 'string') return current;
    current = resolve(value.$ref, file);
  }
  return undefined;
}

const nameIn = (ref: string): string => ref.slice('#/$defs/'.length);

function referencesIn(schema: JsonSchema | boolean | undefined, found: string[] = []): string[] {
  if (!isObject(schema)) return found;
  const { $ref, properties = {} } = schema;
  if ($ref) found.push(nameIn($ref));
  const parts = [...Object.values(properties), ...HOLD_SCHEMAS.flatMap((keyword) => schema[keyword])];
  for (const part of parts) referencesIn(part as JsonSchema | undefined, found);
  return found;
}

/** One schema whose references stay within itself, as an MCP tool's do. */
export function readForeignSchema(root: unknown): JsonSchema {
  const reader = new SchemaReader((ref) => (ref.startsWith('#') ? { value: pointAt(root, ref) } : undefined));
  return reader.complete(reader.follow(reader.read({ value: root })));
}
