import type { Tool } from '@modelcontextprotocol/client';
import {
  ConfigurableModuleBuilder,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { configured, declareRemote } from '../remote/source.js';
import { readForeignSchema } from '../schema/foreign/reader.js';
import { ToolRegistry } from '../tools/registry.js';
import type { Effect } from '../types/effects.js';
import type { ToolContext } from '../types/tool-context.js';
import type { JsonObject } from '../util/json.js';
import { logWarning } from '../util/log.js';
import { messageOf } from '../util/text.js';
import { Connection } from './connection.js';
import { checkClientOptions, type McpClientOptions, type McpSource } from './options.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<McpClientOptions>()
  .setClassMethodName('forRoot')
  .build();

function effectOf({ annotations: hints }: Tool, { trusted }: McpSource): Effect {
  if (trusted && hints?.readOnlyHint) return 'read';
  return trusted && hints?.idempotentHint ? 'idempotent-write' : 'write';
}

/** Adds the tools of MCP servers to the registry, and keeps them up to date. */
@Module({})
export class McpClientModule extends ConfigurableModuleClass implements OnModuleInit, OnApplicationShutdown {
  private readonly connections: Connection[];

  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) options: McpClientOptions,
    private readonly registry: ToolRegistry,
  ) {
    super();
    checkClientOptions(options, 'McpClientModule: options');
    this.connections = Object.entries(options.servers).map(([key, source]) => this.follow(key, source));
  }

  async onModuleInit(): Promise<void> {
    await Promise.all(this.connections.map((connection) => connection.open())).catch(async (error: unknown) => {
      await this.onApplicationShutdown();
      throw error;
    });
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.allSettled(this.connections.map((connection) => connection.close()));
  }

  private follow(key: string, source: McpSource): Connection {
    const { prefix = `${key}_` } = source;
    /** By each tool's whole definition, so that one that has not changed keeps its breaker. */
    let known = new Map<string, { name?: string }>();

    const register = (tool: Tool): string | undefined => {
      const name = prefix + tool.name;
      try {
        const changes = configured(source, tool);
        if (changes === false) return undefined;
        if (tool.execution?.taskSupport === 'required')
          throw new Error('it runs only as a task, which this client does not start.');
        const definition = {
          name,
          description: [tool.description, tool.title].find((text) => typeof text === 'string'),
          parameters: { ...readForeignSchema(tool.inputSchema), type: 'object' },
          returns: tool.outputSchema ? readForeignSchema(tool.outputSchema) : undefined,
          effect: effectOf(tool, source),
          group: key,
          handler: (args: JsonObject, call: ToolContext) => connection.call(tool, args, call),
        };
        const declaration = declareRemote(this.registry, definition, changes);
        // A status that is polled must be asked for anew each time.
        const claimsToRead = (tool.annotations?.readOnlyHint && !changes?.effect) || undefined;
        this.registry.add({ ...declaration, claimsToRead });
        return name;
      } catch (error) {
        logWarning(`The tool "${tool.name}" of the MCP server "${key}" is left out: ${messageOf(error)}`);
        return undefined;
      }
    };

    const awaited = { group: key, prefix };
    this.registry.awaited.add(awaited);
    const connection = new Connection(key, source, (tools) => {
      this.registry.awaited.delete(awaited);
      const listed = new Map(tools.map((tool) => [JSON.stringify(tool), tool]));
      for (const [definition, { name }] of known) if (name && !listed.has(definition)) this.registry.unregister(name);
      known = new Map(
        Array.from(listed, ([definition, tool]) => [definition, known.get(definition) ?? { name: register(tool) }]),
      );
    });
    return connection;
  }
}
