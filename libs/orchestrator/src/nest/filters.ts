import { NEST_KEYS } from '../util/package-internals.js';

/** The types that the exception filter which takes this error names. `filters` are classes or instances, as they were declared. */
export function caughtTypesOf(filters: readonly object[], error: unknown): Function[] | undefined {
  const typesOf = (filter: object): Function[] =>
    Reflect.getMetadata(NEST_KEYS.caught, typeof filter === 'function' ? filter : filter.constructor) ?? [];
  return filters.map(typesOf).findLast((types) => catches(types, error));
}

export const catches = (types: readonly Function[], error: unknown): boolean =>
  types.length === 0 || types.some((type) => error instanceof type);

/** A filter for every error cannot know that nothing happened. One for every HttpException only dresses it up. */
export const isNamedBy = (types: readonly Function[] | undefined, error: unknown): boolean =>
  !!types?.some((type) => error instanceof type && !/^(?:Error|HttpException)$/.test(type.name));
