import { isDeepStrictEqual, types } from 'node:util';
import { type ClassTransformOptions, Exclude, instanceToPlain, TransformationType } from 'class-transformer';
import { ConfigurationError } from '../../types/errors.js';
import { isObject, isPlainObject } from '../../util/json.js';
import { transformations } from '../../util/package-internals.js';
import { MAX_DEPTH } from '../arguments/parse-arguments.js';
import { isExcluded } from '../dto/dto-schema.js';
import { requireData } from './no-data.js';

type Fields = Record<string, any>;

const TO_PLAIN = TransformationType.CLASS_TO_PLAIN;
const RULE_MAPS = ['_excludeMetadatas', '_exposeMetadatas', '_transformMetadatas', '_typeMetadatas'] as const;
const rules = transformations as unknown as Record<(typeof RULE_MAPS)[number], Map<unknown, unknown>>;

class Probe {}
Exclude()(Probe);

/** A bundler can hold class-transformer twice. We would then read none of the application's rules, and show what it hides. */
export function checkClassRulesAreSeen(): void {
  if (hasClassRules(new Probe())) return;
  throw new ConfigurationError(
    'This bundle holds both builds of class-transformer, so @Exclude() would hide nothing from a model. Leave that package out of the bundle, or set the bundler\'s mainFields to ["main"].',
  );
}

export function hasClassRules(value: object): boolean {
  let prototype: object | null = Object.getPrototypeOf(value);
  // The last prototype is Object's own, so plain objects cost nothing here.
  for (; prototype && Object.getPrototypeOf(prototype); prototype = Object.getPrototypeOf(prototype)) {
    const type = prototype.constructor;
    if (RULE_MAPS.some((map) => rules[map].has(type))) return true;
  }
  return false;
}

/** An instance as both its `toJSON()` and its class-transformer decorators allow. `json` is what the first gave, if it has one. */
export function underClassRules(source: Fields, json: unknown): unknown {
  if (typeof source.toJSON === 'function') return withoutHidden(json, source);
  return mendedPlain(instanceToPlain(source), source);
}

/** `toJSON()` may give another instance than `source`, with decorators of its own. */
export function underOwnRules(json: unknown, source: object): unknown {
  return json !== source && isObject(json) && hasClassRules(json) ? underClassRules(json, json) : json;
}

function withoutHidden(json: unknown, source: Fields, options: ClassTransformOptions = {}): unknown {
  const type = source.constructor ?? Object;
  const isHidden = (key: string): boolean =>
    key in source &&
    (isExcluded(type, key, TO_PLAIN) || !isInGroups(transformations.findExposeMetadata(type, key)?.options, options));
  // `toJSON()` may wrap the fields, as in `{ data: { ...this } }`. Inside a wrapper, they are known by their values too.
  const visit = (part: unknown, depth: number): unknown => {
    if (depth > MAX_DEPTH) return part;
    if (Array.isArray(part)) return part.map((element) => visit(element, depth + 1));
    if (!(depth === 0 ? isObject(part) : isPlainObject(part))) return part;
    const fields = Object.entries(part as Fields);
    const same = fields.flatMap(([key, value]) => (key in source && isDeepStrictEqual(value, source[key]) ? key : []));
    // One equal field among others, such as an id, is more likely another record's.
    const isCopy = depth === 0 || same.length > 1 || same.length === fields.length;
    const shown = fields.filter(([key]) => !(isHidden(key) && (depth === 0 || (isCopy && same.includes(key)))));
    return Object.fromEntries(
      shown.map(([key, value]) => [
        key,
        isCopy && value === source[key] ? transformedField(source, key, value, options) : visit(value, depth + 1),
      ]),
    );
  };
  return visit(json, 0);
}

const isInGroups = (rule: { groups?: string[] } | undefined, { groups = [] }: ClassTransformOptions): boolean =>
  !rule?.groups?.length || rule.groups.some((group) => groups.includes(group));

function transformedField(source: Fields, key: string, field: unknown, options: ClassTransformOptions): unknown {
  return transformations
    .findTransformMetadatas(source.constructor, key, TO_PLAIN)
    .filter((rule) => isInGroups(rule.options, options))
    .reduce((value, { transformFn }) => transformFn({ value, key, obj: source, type: TO_PLAIN, options }), field);
}

/** Mends what class-transformer made of `source`, since it ignores `toJSON()`, and the decorators of all that is in a Map. */
export function mendedPlain(made: any, source: any, options: ClassTransformOptions = {}, isInMap = false): unknown {
  if (typeof made !== 'object' || !made || typeof source !== 'object' || !source) return made;
  requireData(source);
  const plain = isInMap && hasClassRules(source) ? instanceToPlain(source, options) : made;
  if (types.isSet(source)) return mendedPlain([...plain], [...source], options, isInMap);
  if (types.isMap(source)) {
    const madeOf = (key: unknown): unknown => (types.isMap(plain) ? plain.get(key) : plain[String(key)]);
    return Object.fromEntries(
      Array.from(source, ([key, value]) => [key, mendedPlain(madeOf(key), value, options, true)]),
    );
  }
  if (types.isDate(source)) return plain;
  const mendedField = (name: string): unknown => {
    if (typeof plain[name] !== 'object') return plain[name];
    const key =
      transformations.findExposeMetadataByCustomName(source.constructor ?? Object, name)?.propertyName ?? name;
    const field: unknown = typeof source[key] === 'function' ? source[key]() : source[key];
    const isInstance = !Array.isArray(source) && !isPlainObject(source);
    return mendedPlain(
      plain[name],
      isInstance ? transformedField(source, key, field, options) : field,
      options,
      isInMap && !hasClassRules(source),
    );
  };
  const json = typeof source.toJSON === 'function' ? underOwnRules(source.toJSON(), source) : undefined;
  // `toJSON() { return instanceToPlain(this); }` hides nothing of its own, and must not undo a serializer's groups.
  if (json === undefined || (options.groups && isDeepStrictEqual(json, instanceToPlain(source)))) {
    for (const name of Object.keys(plain)) plain[name] = mendedField(name);
    return plain;
  }
  if (!isObject(json)) return withoutHidden(json, source, options);

  // Another class may have said what to show: the serializer's `type`, or a parent's `@Type()`.
  const isShaped =
    'type' in options ||
    !!options.excludeExtraneousValues ||
    Object.keys(plain).some((key) => !Object.hasOwn(source, key));
  const shown = Object.entries(withoutHidden(json, source, options) as Fields).filter(
    ([key]) => key in plain || !(isShaped || Object.hasOwn(source, key)),
  );
  return Object.fromEntries([
    ...Object.entries(plain).filter(([key]) => !(key in source) && !hasClassRules(source)),
    ...shown.map(([key, value]) => [
      key,
      key in plain && (isShaped || json[key] === source[key]) ? mendedField(key) : value,
    ]),
  ]);
}
