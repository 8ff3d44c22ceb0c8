import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type { GraphQLField, GraphQLSchema } from 'graphql';
import { ConfigurationError } from '../../types/errors.js';
import { GRAPHQL_KEYS } from '../../util/package-internals.js';
import { listOf, quote } from '../../util/text.js';

/** The `graphql` package, which is loaded only for an application that has a resolver among its tools. */
export type Graphql = typeof import('graphql');

/** A resolver's method as its decorators describe it. */
export interface RootField {
  operation: 'query' | 'mutation';
  name: string;
}

/** The same, as an endpoint serves it. */
export interface ServedField {
  operation: RootField['operation'];
  path: string;
  schema: GraphQLSchema;
  field: GraphQLField<unknown, unknown>;
}

/** `undefined` if the method is no resolver. */
export function rootFieldOf(type: Type, methodName: string): RootField | undefined {
  const method = type.prototype[methodName];
  const kind: string | undefined = Reflect.getMetadata(GRAPHQL_KEYS.kind, method);
  const isOfObject = Reflect.getMetadata(GRAPHQL_KEYS.isField, method);
  if (!kind && !isOfObject) return undefined;
  if (!isOfObject && (kind === 'Query' || kind === 'Mutation'))
    return {
      operation: kind === 'Query' ? 'query' : 'mutation',
      name: Reflect.getMetadata(GRAPHQL_KEYS.name, method) || methodName,
    };
  throw new ConfigurationError(
    `${type.name}.${methodName} is a subscription or a field resolver, which a tool call cannot ask for. Put @Tool() on a @Query() or a @Mutation().`,
  );
}

/** Each `GraphQLModule` has built its schema once all modules are initialised. */
export function findServedField(
  modules: ModulesContainer,
  { operation, name }: RootField,
  endpoint: string | undefined,
): ServedField {
  const served = [...modules.values()].flatMap(({ instance }) => {
    const { path, schema } = ('graphQlAdapter' in instance && (instance as any).completeOptions) || {};
    const root = operation === 'query' ? schema?.getQueryType() : schema?.getMutationType();
    const field = root?.getFields()[name];
    return field ? { operation, path, schema, field } : [];
  });
  const withoutSlashes = (path: string): string => path.replace(/^\/|\/$/g, '');
  const chosen = served.filter(
    ({ path }) => endpoint === undefined || withoutSlashes(path) === withoutSlashes(endpoint),
  );
  if (chosen.length === 1) return chosen[0]!;
  if (served.length === 0)
    throw new Error(`no GraphQLModule has the ${operation} ${quote(name)}. Import one, or add the field to its schema`);
  throw new Error(
    `the ${operation} ${quote(name)} is served at ${listOf(served.map(({ path }) => path))}. Give @Tool() its path as "endpoint"`,
  );
}
