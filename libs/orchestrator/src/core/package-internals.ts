// All that we use of other packages beyond their public entry points. Tests pin it, on Nest 11 and 12.
export { defaultMetadataStorage as transformations } from 'class-transformer/cjs/storage.js';

export const NEST_KEYS = {
  guards: '__guards__',
  interceptors: '__interceptors__',
  routeArguments: '__routeArguments__',
  /** Nest gives request-scoped global guards only to controllers and to classes that carry this key. */
  entryProvider: '__entryProvider__',
};

/** Nest's numbers for its parameter decorators. */
export const NEST_PARAMETERS = { request: 0, headers: 6 };

/** With these, `@nestjs/swagger` need not be installed. */
export const SWAGGER_KEYS = {
  operation: 'swagger/apiOperation',
  parameters: 'swagger/apiParameters',
  property: 'swagger/apiModelProperties',
  response: 'swagger/apiResponse',
  tags: 'swagger/apiUseTags',
};
