// MCP in both directions, over Streamable HTTP. Client and server share a process, so each figure holds the SDK's side too.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { All, Controller, Req, Res } from '@nestjs/common';
import { McpClientModule, mcpServer } from '../../dist/esm/mcp/index.js';
import { definitionsOf } from '../contenders/ours.js';
import { create as runTools } from '../contenders/run-tools.js';
import { serveOnLoopback } from '../support/loopback.js';
import { SCRIPTS } from '../support/scripts.js';
import { decorate, listen, orchestratorFor } from './app.js';

const info = { name: 'bench', version: '1.0.0' };

/** The SDK's own server without sessions, which it builds for each request. */
function sdkHandler(tools) {
  const handler = createMcpHandler(() => {
    const server = new McpServer(info);
    for (const { name, description, schema, handler: run } of tools) {
      server.registerTool(
        name,
        { description, inputSchema: schema, annotations: { readOnlyHint: true } },
        async (args) => ({
          content: [{ type: 'text', text: JSON.stringify(await run(args)) }],
        }),
      );
    }
    return server;
  });
  return toNodeHandler(handler);
}

const sdkServer = (tools) => serveOnLoopback(sdkHandler(tools));

async function callerOf(url) {
  const client = new Client(info, { versionNegotiation: { mode: 'auto' } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return async (name, args) => (await client.callTool({ name, arguments: args })).content[0].text;
}

export async function client(job) {
  const servers = { shop: { url: await sdkServer(job.tools), prefix: '', trusted: true } };
  return (await listen({ imports: [orchestratorFor(job), McpClientModule.forRoot({ servers })] })).ask;
}

export async function clientPeer(job) {
  const call = await callerOf(await sdkServer(job.tools));
  return runTools({ ...job, tools: job.tools.map((tool) => ({ ...tool, handler: (args) => call(tool.name, args) })) });
}

/** Makes the script's calls itself, since a server of tools asks no model. */
async function replay(url, { model }) {
  const [call, [{ calls }, { text }]] = [await callerOf(url), SCRIPTS[model].turns];
  return () => Promise.all(calls.map(([name, args]) => call(name, args))).then(() => text);
}

export async function server(job) {
  const imports = [orchestratorFor(job, { http: { public: true, mcp: mcpServer(info) } })];
  return replay(`${(await listen({ imports }, { tools: definitionsOf(job.tools) })).url}/orchestrator/mcp`, job);
}

/** In a controller, as a Nest application would have it. */
export async function serverPeer(job) {
  const handle = sdkHandler(job.tools);
  class McpController {
    serve(request, response) {
      return handle(request, response, request.body);
    }
  }
  for (const [index, parameter] of [Req(), Res()].entries()) parameter(McpController.prototype, 'serve', index);
  decorate(McpController, 'serve', [], All());
  Controller('mcp')(McpController);
  return replay(`${(await listen({ controllers: [McpController] })).url}/mcp`, job);
}
