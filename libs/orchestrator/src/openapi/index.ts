export { OpenApiModule } from './openapi.module.js';
export type { OpenApiOptions, OpenApiSource, OpenApiTool } from './options.js';
