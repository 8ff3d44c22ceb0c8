import { setTimeout as sleep } from 'node:timers/promises';
import {
  Client,
  ProtocolError,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { neverConnected } from '../remote/unreached.js';
import { pick } from '../util/json.js';
import type { McpSource } from './options.js';

const CONNECT_TIMEOUT_MS = 30_000;
const GOODBYE_MS = 2_000;
const MOST_PAGES = 1_000;

/** The SDK's own schema refuses a whole list for one odd tool. */
export const ANY_RESULT = {
  '~standard': { version: 1, vendor: 'nestjs-tool-orchestrator', validate: (value: unknown) => ({ value }) },
} as const;

/** One client of an MCP server, with one set of headers. */
export class Session {
  readonly ready: Promise<Client>;
  lastUsedAt = Date.now();
  /** It takes no more requests, and closes when those that it has are answered. */
  isRetired = false;
  private client?: Client;
  private transport?: Transport;
  private requests = 0;
  private closing?: Promise<void>;

  constructor(
    private readonly source: McpSource,
    private readonly headers: Record<string, string>,
    private readonly hears: { toolsChanged(): void; closed(): void },
  ) {
    // An older server may not bear being asked for its versions, so that is done only if the old greeting fails.
    this.ready = this.connect('legacy').catch((error: unknown) => {
      const { code, status } = error as { code?: unknown; status?: number };
      if (this.closing || code === 'ENOENT' || neverConnected(error) || [401, 403, 429].includes(status!)) throw error;
      return this.connect('auto').catch(() => Promise.reject(error));
    });
    this.ready.catch(() => this.retire());
  }

  get isIdle(): boolean {
    return this.requests === 0;
  }

  async use<T>(request: (ready: Promise<Client>) => Promise<T>): Promise<T> {
    this.requests++;
    try {
      return await request(this.ready);
    } finally {
      this.lastUsedAt = Date.now();
      if (--this.requests === 0 && this.isRetired) void this.close();
    }
  }

  listTools(): Promise<Tool[]> {
    return this.use(async (ready) => {
      const client = await ready;
      const pages = new Map<string | undefined, Tool[]>();
      for (
        let cursor: string | undefined;
        client.getServerCapabilities()?.tools && !pages.has(cursor) && pages.size < MOST_PAGES;
      ) {
        const params = cursor === undefined ? {} : { cursor };
        // An empty cursor is a cursor, though some servers mean by it that there is no more.
        const page = (await client
          .request({ method: 'tools/list', params }, ANY_RESULT, {
            timeout: CONNECT_TIMEOUT_MS,
          })
          .catch((error: unknown) =>
            cursor === '' && error instanceof ProtocolError ? { tools: [] } : Promise.reject(error),
          )) as { tools: Tool[]; nextCursor?: string };
        pages.set(
          cursor,
          page.tools.filter((tool) => typeof tool?.name === 'string'),
        );
        cursor = page.nextCursor ?? undefined;
      }
      const firstNames = new Set(pages.get(undefined)?.map(({ name }) => name));
      return [...pages].flatMap(([cursor, tools]) =>
        cursor === '' ? tools.filter(({ name }) => !firstNames.has(name)) : tools,
      );
    });
  }

  retire(): void {
    this.isRetired = true;
    if (this.isIdle) void this.close();
  }

  close(): Promise<void> {
    this.isRetired = true;
    return (this.closing ??= this.sayGoodbye());
  }

  private async sayGoodbye(): Promise<void> {
    const { transport } = this;
    if (transport instanceof StreamableHTTPClientTransport)
      await Promise.race([
        transport.terminateSession().catch(() => undefined),
        sleep(GOODBYE_MS, undefined, { ref: false }),
      ]);
    await this.client?.close().catch(() => undefined);
  }

  private async connect(mode: 'legacy' | 'auto'): Promise<Client> {
    const { source, headers, hears } = this;
    const client = (this.client = new Client(
      { name: 'nestjs-tool-orchestrator', version: '1' },
      { versionNegotiation: { mode } },
    ));
    client.setNotificationHandler('notifications/tools/list_changed', () => hears.toolsChanged());
    this.transport =
      'url' in source
        ? new StreamableHTTPClientTransport(new URL(source.url), { requestInit: { headers } })
        : new StdioClientTransport(pick(source, ['command', 'args', 'env', 'cwd']));
    await client.connect(this.transport, { timeout: CONNECT_TIMEOUT_MS });
    // oxlint-disable-next-line prefer-add-event-listener
    client.onclose = () => {
      if (!this.closing) hears.closed();
      this.retire();
    };
    return client;
  }
}
