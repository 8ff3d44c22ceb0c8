import { types } from 'node:util';
import { type ClassTransformOptions, instanceToPlain, TransformationType } from 'class-transformer';
import { filterKeys, isObject, isPlainObject } from '../core/json.js';
import { transformations } from '../core/package-internals.js';
import { isExcluded } from './dto-schema.js';
import { requireData } from './no-data.js';

type Fields = Record<string, any>;

const TO_PLAIN = TransformationType.CLASS_TO_PLAIN;
const RULE_MAPS = ['_excludeMetadatas', '_exposeMetadatas', '_transformMetadatas', '_typeMetadatas'] as const;
const rules = transformations as unknown as Record<(typeof RULE_MAPS)[number], Map<unknown, unknown>>;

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
  return typeof source.toJSON === 'function'
    ? withoutHidden(json, source)
    : mendedPlain(instanceToPlain(source), source);
}

function withoutHidden(json: unknown, source: Fields): unknown {
  if (!isObject(json)) return json;
  const type = source.constructor;
  const isHidden = (key: string): boolean =>
    key in source &&
    (isExcluded(type, key, TO_PLAIN) || !!transformations.findExposeMetadata(type, key)?.options.groups?.length);
  const shown = Object.entries(json).filter(([key]) => !isHidden(key));
  return Object.fromEntries(shown.map(([key, value]) => [key, value === source[key] ? fieldOf(source, key) : value]));
}

function fieldOf(source: Fields, key: string, options: ClassTransformOptions = {}): unknown {
  return transformations
    .findTransformMetadatas(source.constructor, key, TO_PLAIN)
    .filter(({ options: { groups } }) => !groups?.length || groups.some((group) => options.groups?.includes(group)))
    .reduce((value, { transformFn }) => transformFn({ value, key, obj: source, type: TO_PLAIN, options }), source[key]);
}

/**
 * Mends what class-transformer made of `source`. It ignores `toJSON()`, and the decorators of a Map's values.
 * With `serializer`, the options of Nest's ClassSerializerInterceptor, `toJSON()` stays ignored, as it is over HTTP.
 */
export function mendedPlain(plain: any, source: any, serializer?: ClassTransformOptions): unknown {
  if (typeof plain !== 'object' || !plain || typeof source !== 'object' || !source) return plain;
  requireData(source);
  if (types.isSet(source)) return mendedPlain([...plain], [...source], serializer);
  if (types.isMap(source)) {
    const valueOf = ([key, value]: [unknown, unknown]): unknown[] => {
      const own = isObject(value) && hasClassRules(value) ? instanceToPlain(value, serializer) : undefined;
      return [key, mendedPlain(own ?? (types.isMap(plain) ? plain.get(key) : plain[String(key)]), value, serializer)];
    };
    return Object.fromEntries(Array.from(source, valueOf));
  }
  if (!serializer && typeof source.toJSON === 'function') {
    const json = withoutHidden(source.toJSON(), source);
    // The parent's `@Type()` may hide more.
    return isObject(json) ? filterKeys(json, (key) => key in plain || !Object.hasOwn(source, key)) : json;
  }
  const type = source.constructor ?? Object;
  for (const name of Object.keys(plain)) {
    if (typeof plain[name] !== 'object') continue;
    const key = transformations.findExposeMetadataByCustomName(type, name)?.propertyName ?? name;
    plain[name] = mendedPlain(
      plain[name],
      isPlainObject(source) ? source[key] : fieldOf(source, key, serializer),
      serializer,
    );
  }
  return plain;
}
