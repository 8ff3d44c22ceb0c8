import {
  Client,
  ProtocolError,
  ProtocolErrorCode,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ConfigurationError, ToolError } from '../core/errors.js';
import { logWarning } from '../core/log.js';
import { messageOf } from '../core/text.js';
import type { ToolContext } from '../core/tool-context.js';
import type { McpSource } from './options.js';
import { valueOf } from './results.js';

const CONNECT_TIMEOUT_MS = 30_000;
const CHECK_MS = 30_000;
const FIRST_RETRY_MS = 250;

function transportFor(source: McpSource): Transport {
  if ('url' in source)
    return new StreamableHTTPClientTransport(new URL(source.url), { requestInit: { headers: source.headers } });
  const { command, args, env, cwd } = source;
  return new StdioClientTransport({ command, args, env, cwd });
}

/** Stays connected to one MCP server, and reports its tools whenever they may have changed. */
export class Connection {
  private client?: Promise<Client>;
  private connecting?: Client;
  private timer?: NodeJS.Timeout;
  private tools = new Map<string, Tool>();
  private failures = 0;
  private listings = 0;
  private reported = 0;
  private isClosed = false;

  constructor(
    private readonly key: string,
    private readonly source: McpSource,
    private readonly onTools: (tools: Tool[]) => void,
  ) {}

  /** A server that is down does not stop the boot, but a command that does not exist does. */
  async open(): Promise<void> {
    const error = (await this.check()) as { code?: string } | undefined;
    if (error?.code !== 'ENOENT') return;
    await this.close();
    throw new ConfigurationError(`The MCP server "${this.key}" cannot start (${messageOf(error)}). Check its command.`);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.connecting?.close();
  }

  async call(name: string, args: Record<string, unknown>, context: ToolContext, isRetry = false): Promise<unknown> {
    const client = await this.connected().catch(() => {
      // Nothing was sent, so this must not leave a write in doubt.
      throw new ToolError(`The server of this tool cannot be reached now. It was not called.`);
    });
    try {
      const { signal, progress } = context;
      // The SDK would refuse a result that is off its schema as InvalidParams, though the call has taken effect.
      const toolDefinition = { name, inputSchema: this.tools.get(name)?.inputSchema ?? { type: 'object' as const } };
      return valueOf(
        await client.callTool(
          { name, arguments: args },
          { signal, timeout: 2 ** 31 - 1, onprogress: progress, toolDefinition },
        ),
      );
    } catch (error) {
      if (error instanceof ToolError || context.signal.aborted) throw error;
      if (error instanceof ProtocolError && isRefusal(error)) throw new ToolError(error.message);
      // A restarted server has forgotten the session, and turns the call away without running it.
      const isTurnedAway = [400, 404].includes((error as { status?: number }).status ?? 0);
      if (isTurnedAway) this.drop(client);
      else void this.check();
      if (isTurnedAway && !isRetry) return this.call(name, args, context, true);
      throw error;
    }
  }

  private connected(): Promise<Client> {
    return (this.client ??= this.connect().catch((error: unknown) => {
      this.client = undefined;
      throw error;
    }));
  }

  private async connect(): Promise<Client> {
    if (this.isClosed) throw new Error('the application is shutting down');
    const client = (this.connecting = new Client({ name: 'nestjs-tool-orchestrator', version: '1' }));
    client.setNotificationHandler('notifications/tools/list_changed', () => void this.check());
    await client.connect(transportFor(this.source), { timeout: CONNECT_TIMEOUT_MS });
    // oxlint-disable-next-line prefer-add-event-listener
    client.onclose = () => this.drop(client);
    return client;
  }

  private drop(client: Client): void {
    if (client !== this.connecting || !this.client) return;
    this.client = this.connecting = undefined;
    client.close().catch(() => undefined);
    this.checkIn(FIRST_RETRY_MS * 2 ** this.failures);
  }

  /** Lists the tools, connecting first if need be. Resolves with the error, if there is one. */
  private async check(): Promise<unknown> {
    const listing = ++this.listings;
    let client: Client | undefined;
    try {
      client = await this.connected();
      const { tools } = await client.listTools(undefined, { cacheMode: 'refresh', timeout: CONNECT_TIMEOUT_MS });
      // Listings can overtake each other.
      if (listing > this.reported) {
        this.tools = new Map(tools.map((tool) => [tool.name, tool]));
        this.onTools(tools);
      }
      this.reported = Math.max(this.reported, listing);
      this.failures = 0;
      this.checkIn(CHECK_MS);
      return undefined;
    } catch (error) {
      if (this.failures++ === 0 && !this.isClosed)
        logWarning(`The MCP server "${this.key}" does not answer, and will be tried again: ${messageOf(error)}`);
      if (client) this.drop(client);
      this.checkIn(FIRST_RETRY_MS * 2 ** this.failures);
      return error;
    }
  }

  private checkIn(ms: number): void {
    clearTimeout(this.timer);
    if (!this.isClosed) this.timer = setTimeout(() => void this.check(), Math.min(ms, CHECK_MS)).unref();
  }
}

function isRefusal({ code }: ProtocolError): boolean {
  return [ProtocolErrorCode.InvalidParams, ProtocolErrorCode.MethodNotFound].includes(code);
}
