export { McpClientModule } from './mcp-client.module.js';
export { mcpServer, type McpServerOptions } from './mcp.routes.js';
export type { McpClientOptions, McpSource } from './options.js';
export { mcpContent } from './results.js';
export type { McpOAuthOptions } from './oauth.js';
