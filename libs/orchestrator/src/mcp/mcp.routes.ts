import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { All, Inject, UseFilters } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { ClientRequest } from '../features/retries/client-request.js';
import { Exchange, type HttpResponse } from '../http/exchange.js';
import type { HttpOptions } from '../http/http-options.js';
import { Route, Routes } from '../http/route.decorator.js';
import type { RouteContext } from '../http/run-responder.js';
import { RefusalError } from '../types/errors.js';
import { aListOf, aName, shape } from '../util/check-options.js';
import { challengeFilter, checkOAuth, type McpOAuthOptions, resourceMetadata } from './oauth.js';
import { OpenCalls } from './open-calls.js';
import { createToolServer } from './tool-server.js';

export interface McpServerOptions {
  /** What the server calls itself. */
  name?: string;
  version?: string;
  /** The origins of web pages that may call it, besides those on the user's own machine. */
  origins?: string[];
  oauth?: McpOAuthOptions;
}

const LOCAL_ORIGIN = /^https?:\/\/(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?$/;

/** For `http.mcp`: serves the tools and `run_plan` at `/mcp`, over Streamable HTTP and without sessions. */
export function mcpServer(options: McpServerOptions = {}): NonNullable<HttpOptions['mcp']> {
  shape({ name: aName, version: aName, origins: aListOf(aName), oauth: checkOAuth })(options, 'mcpServer(): options');
  const { name = 'orchestrator', version = '1.0.0', origins = [], oauth } = options;

  class McpRoutes extends Routes {
    @Inject() private readonly adapterHost!: HttpAdapterHost;
    private readonly openCalls = new OpenCalls();

    /** Beside Nest's routes, since it must be outside the global prefix and every guard. */
    onModuleInit(): void {
      if (!oauth) return;
      const { url, body } = resourceMetadata(oauth);
      this.adapterHost.httpAdapter?.get(url.pathname, (_request: unknown, response: HttpResponse) =>
        new Exchange(response).send(200, body, { 'access-control-allow-origin': '*' }),
      );
    }

    @UseFilters(...(oauth ? [challengeFilter(oauth)] : []))
    @Route(All, 'mcp', 'Model Context Protocol')
    async serve(context: RouteContext): Promise<void> {
      const { request, exchange } = context;
      // Otherwise any web page could reach a server on the user's machine, by rebinding its own name to it.
      const { origin } = request.headers;
      if (origin !== undefined && !LOCAL_ORIGIN.test(origin) && !origins.includes(origin)) {
        throw new RefusalError('not_allowed', 'This origin is not among the "origins" of mcpServer().');
      }
      // One request can hold several calls, so a key in its header cannot stand for one run.
      const options = { ...context.forNewRun(), idempotencyKey: context.options.idempotencyKey };
      const settings = await this.factory.settingsFor(options);
      await this.openCalls.during(context.asker, request.headers['mcp-session-id'], request.body, async (call) => {
        const clientOf = (asked: unknown): ClientRequest => ({
          ...context.asClient('mcp', asked),
          isConnected: () => !exchange.dropped.aborted && !call.isAbandoned,
        });
        const parts = {
          info: { name, version },
          newRuns: this.newRuns,
          options,
          settings,
          clientOf,
          dropped: [exchange.dropped, call.cancelled],
        };
        const handler = createMcpHandler(() => createToolServer(parts));
        const response = exchange.takeOver();
        // Only a name by which the client's cancel can be told from another's. Nothing is kept for it.
        if ((request.body as { method?: unknown })?.method === 'initialize')
          response.setHeader('mcp-session-id', randomUUID());
        await toNodeHandler(handler)(request.raw ?? (request as unknown as IncomingMessage), response, request.body);
        await handler.close();
      });
    }
  }
  return { routes: McpRoutes };
}
