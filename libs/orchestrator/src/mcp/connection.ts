import {
  type CallToolResult,
  type Client,
  InsufficientScopeError,
  ProtocolError,
  ProtocolErrorCode,
  type Tool,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { extendTimeout } from '../call/context.js';
import { NotCalled, RemoteError } from '../policies/classify-error.js';
import { Credentials } from '../remote/credentials.js';
import { headersFor } from '../remote/headers.js';
import { neverConnected, TOO_MANY_REQUESTS, UNREACHABLE } from '../remote/unreached.js';
import { ConfigurationError, ToolError } from '../types/errors.js';
import type { ToolContext } from '../types/tool-context.js';
import { canonicalJson } from '../util/canonical-json.js';
import { logWarning } from '../util/log.js';
import { cut, messageOf } from '../util/text.js';
import type { McpSource } from './options.js';
import { valueOf } from './results.js';
import { ANY_RESULT, Session } from './session.js';

const CHECK_MS = 30_000;
const FIRST_RETRY_MS = 250;
const MOST_IDLE_MS = 300_000;
const MOST_SESSIONS = 200;
const MOST_ERROR_CHARS = 4_000;

/** The errors with which a server turns a call away before it has done anything. */
const REFUSALS = new Set([
  ProtocolErrorCode.ParseError,
  ProtocolErrorCode.InvalidRequest,
  ProtocolErrorCode.InvalidParams,
  ProtocolErrorCode.MethodNotFound,
  ProtocolErrorCode.MissingRequiredClientCapability,
  ProtocolErrorCode.UrlElicitationRequired,
]);

/** Stays connected to one MCP server, and reports its tools whenever they may have changed. */
export class Connection {
  /** By their headers. A server ties what it remembers to a session, so two users must never share one. */
  private readonly sessions = new Map<string, Session>();
  private timer?: NodeJS.Timeout;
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
    await Promise.all([...this.sessions.values()].map((session) => session.close()));
  }

  async call(tool: Tool, args: Record<string, unknown>, context: ToolContext, isRetry = false): Promise<unknown> {
    const headers = await this.headersFor(context);
    const session = this.sessionFor(headers);
    const credentials = new Credentials(headers, 'url' in this.source ? new URL(this.source.url) : undefined);
    let isSent = false;
    try {
      return await session.use(async (ready) => {
        const client = await ready;
        isSent = true;
        return credentials.outOfValue(await callTool(client, tool, args, context));
      });
    } catch (error) {
      if (context.signal.aborted) throw error;
      const message = credentials.outOfError(messageOf(error));
      if (error instanceof ToolError) throw new ToolError(message);
      if (error instanceof InsufficientScopeError || error instanceof UnauthorizedError)
        throw new ToolError(cut(`The server of this tool refused the credentials. ${message}`, MOST_ERROR_CHARS));
      if (isSent && error instanceof ProtocolError)
        throw new (REFUSALS.has(error.code) ? ToolError : RemoteError)(cut(message, MOST_ERROR_CHARS) + linksIn(error));
      const { status } = error as { status?: number };
      if (status === 429) throw new NotCalled(TOO_MANY_REQUESTS);
      if (status === 401 || status === 403)
        throw new ToolError(`The server of this tool refused the credentials (HTTP ${status}).`);
      // A restarted server has forgotten the session, and turns the call away without running it.
      const isTurnedAway =
        isSent && (status === 404 || (status === 400 && /session|not initiali[sz]ed/i.test(message)));
      if (isSent && status === 400 && !isTurnedAway) throw new ToolError(cut(message, MOST_ERROR_CHARS));
      if (isTurnedAway) session.retire();
      if (isTurnedAway && !isRetry) return this.call(tool, args, context, true);
      throw !isSent || isTurnedAway || neverConnected(error) ? new NotCalled(UNREACHABLE) : new Error(message);
    }
  }

  private headersFor(context: ToolContext | undefined): Promise<Record<string, string>> {
    return headersFor('url' in this.source ? this.source.headers : undefined, context, `the MCP server "${this.key}"`);
  }

  private sessionFor(headers: Record<string, string>): Session {
    if (this.isClosed) throw new NotCalled('The application is shutting down.');
    const key = canonicalJson(headers);
    let session = this.sessions.get(key);
    if (!session || session.isRetired) {
      const hears = {
        toolsChanged: () => void this.check(),
        closed: () => this.checkIn(FIRST_RETRY_MS * 2 ** this.failures),
      };
      session = new Session(this.source, headers, hears);
      this.closeSpare();
    }
    this.sessions.delete(key);
    this.sessions.set(key, session);
    return session;
  }

  /** The least recently used come first. */
  private closeSpare(): void {
    for (const [key, session] of this.sessions) {
      const isSpare =
        this.sessions.size >= MOST_SESSIONS || session.isRetired || session.lastUsedAt < Date.now() - MOST_IDLE_MS;
      if (isSpare && session.isIdle && this.sessions.delete(key)) session.retire();
    }
  }

  /** Lists the tools, connecting first if need be. Resolves with the error, if there is one. */
  private async check(): Promise<unknown> {
    const listing = ++this.listings;
    let session: Session | undefined;
    try {
      session = this.sessionFor(await this.headersFor(undefined));
      const tools = await session.listTools();
      // Listings can overtake each other.
      if (listing > this.reported) this.onTools(tools);
      this.reported = Math.max(this.reported, listing);
      this.failures = 0;
      this.checkIn(CHECK_MS);
      return undefined;
    } catch (error) {
      if (this.failures++ === 0 && !this.isClosed)
        logWarning(`The MCP server "${this.key}" does not answer, and will be tried again: ${messageOf(error)}`);
      if ((error as { status?: number }).status !== 429) session?.retire();
      this.checkIn(FIRST_RETRY_MS * 2 ** this.failures);
      return error;
    } finally {
      this.closeSpare();
    }
  }

  private checkIn(ms: number): void {
    clearTimeout(this.timer);
    if (!this.isClosed) this.timer = setTimeout(() => void this.check(), Math.min(ms, CHECK_MS)).unref();
  }
}

async function callTool(
  client: Client,
  { name, inputSchema }: Tool,
  args: Record<string, unknown>,
  context: ToolContext,
): Promise<unknown> {
  const onprogress = (progress: unknown): void => {
    extendTimeout(context);
    context.progress(progress);
  };
  const [params, options] = [
    { name, arguments: args },
    { signal: context.signal, timeout: 2 ** 31 - 1, onprogress },
  ];
  // The SDK refuses a result that is off its own schema or the tool's, though the call has taken effect.
  // The newest protocol needs its help with headers, so there it is only kept from the tool's.
  const toolDefinition = { name, inputSchema: inputSchema ?? { type: 'object' } };
  const result =
    client.getProtocolEra() === 'modern'
      ? client.callTool(params, { ...options, toolDefinition })
      : client.request({ method: 'tools/call', params }, ANY_RESULT, options);
  return valueOf((await result) as CallToolResult);
}

/** A server that wants the user to sign in, or to agree to something, names the page. */
function linksIn({ data }: ProtocolError): string {
  const { elicitations } = Object(data) as { elicitations?: unknown };
  return (Array.isArray(elicitations) ? elicitations.slice(0, 5) : [])
    .filter((one) => typeof one?.url === 'string' && /^https?:/.test(one.url))
    .map(({ url, message = '' }) => ` The user must first open ${cut(url, 2_000)} (${cut(String(message), 300)})`)
    .join('');
}
