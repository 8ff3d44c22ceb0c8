// Packages that only some applications need are loaded when they first do. That must be synchronous, and `require` is the
// one way that Node, jest and an application's bundler all follow.

function once<T>(load: () => T): () => T {
  let loaded: T | undefined;
  return () => (loaded ??= load());
}

export = {
  ajv: once<typeof import('ajv')>(() => require('ajv')),
  ajv2019: once<typeof import('ajv/dist/2019.js')>(() => require('ajv/dist/2019.js')),
  ajv2020: once<typeof import('ajv/dist/2020.js')>(() => require('ajv/dist/2020.js')),
  classValidator: once<typeof import('class-validator')>(() => require('class-validator')),
  dtoConverter: once<typeof import('class-validator-jsonschema')>(() => require('class-validator-jsonschema')),
  formats: once<typeof import('ajv-formats/dist/formats.js')>(() => require('ajv-formats/dist/formats.js')),
  openai: once<typeof import('openai/client')>(() => require('openai/client')),
  undici: once<typeof import('undici')>(() => require('undici')),
};
