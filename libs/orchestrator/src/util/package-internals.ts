// All that we use of other packages beyond their public entry points. Tests pin it, on Nest 11 and 12.
export { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
export { REQUEST_CONTEXT_ID } from '@nestjs/core/router/request/request-constants.js';
export { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js';
export { defaultMetadataStorage as transformations } from 'class-transformer/cjs/storage.js';
export { TransformOperationExecutor } from 'class-transformer/cjs/TransformOperationExecutor.js';

export const NEST_KEYS = {
  guards: '__guards__',
  interceptors: '__interceptors__',
  pipes: '__pipes__',
  filters: '__exceptionFilters__',
  caught: '__filterCatchExceptions__',
  path: 'path',
  verb: 'method',
  host: 'host',
  version: '__version__',
  modulePath: '__module_path__',
  passthrough: '__responsePassthrough__',
  sse: '__sse__',
  render: '__renderTemplate__',
  redirect: '__redirect__',
  /** Of `@nestjs/cache-manager`. */
  cacheKey: 'cache_module:cache_key',
  routeArguments: '__routeArguments__',
  /** Nest gives request-scoped global guards only to controllers and to classes that carry this key. */
  entryProvider: '__entryProvider__',
};

/** With these, `@nestjs/graphql` need not be installed. */
export const GRAPHQL_KEYS = {
  kind: 'graphql:resolver_type',
  name: 'graphql:resolver_name',
  isField: 'graphql:resolve_property',
};

/** Nest's numbers for its parameter decorators. */
export const NEST_PARAMETERS = { request: 0, response: 1, body: 3, query: 4, param: 5, headers: 6, session: 7, ip: 11 };

/** With these, `@nestjs/swagger` need not be installed. */
export const SWAGGER_KEYS = {
  operation: 'swagger/apiOperation',
  parameters: 'swagger/apiParameters',
  property: 'swagger/apiModelProperties',
  properties: 'swagger/apiModelPropertiesArray',
  /** The static method that Swagger's compiler plugin adds to a class. */
  pluginFields: '_OPENAPI_METADATA_FACTORY',
  response: 'swagger/apiResponse',
  tags: 'swagger/apiUseTags',
};
