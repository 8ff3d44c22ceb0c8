import { ConfigurableModuleBuilder, Inject, Module, type OnModuleInit } from '@nestjs/common';
import { headersFor } from '../remote/headers.js';
import { configured, declareRemote } from '../remote/source.js';
import { ToolRegistry } from '../tools/registry.js';
import type { ToolContext } from '../types/tool-context.js';
import type { JsonObject } from '../util/json.js';
import { logWarning } from '../util/log.js';
import { quote } from '../util/text.js';
import { loadDocument } from './document.js';
import { withLongIds } from './long-ids.js';
import { type ApiOperation, operationsOf } from './operations.js';
import { checkOpenApiOptions, type OpenApiOptions, type OpenApiSource } from './options.js';
import { toRemoteRequest } from './request.js';
import { send } from './send.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<OpenApiOptions>()
  .setClassMethodName('forRoot')
  .build();

/** Adds each operation of some OpenAPI documents to the registry, as a tool. */
@Module({})
export class OpenApiModule extends ConfigurableModuleClass implements OnModuleInit {
  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) private readonly options: OpenApiOptions,
    private readonly registry: ToolRegistry,
  ) {
    super();
    checkOpenApiOptions(options, 'OpenApiModule: options');
  }

  async onModuleInit(): Promise<void> {
    for (const [key, source] of Object.entries(this.options.apis)) {
      const document = await loadDocument(source.document, `OpenApiModule: options.apis.${key}.document`);
      for (const operation of operationsOf(document)) {
        if ('reason' in operation)
          logWarning(`The operation ${quote(operation.id)} of the API "${key}" is left out: ${operation.reason}.`);
        else this.register(key, source, operation);
      }
    }
  }

  private register(key: string, source: OpenApiSource, { id, route, returns, ...operation }: ApiOperation): void {
    const { prefix = `${key}_`, baseURL, headers } = source;
    const name = prefix + id;
    const changes = configured(source, { name, ...operation });
    if (changes === false) return;
    const base = new URL(baseURL);
    const handler = async (args: JsonObject, call: ToolContext): Promise<unknown> => {
      const request = toRemoteRequest(route, withLongIds(args, operation.parameters), base, call.idempotencyKey);
      return send(base, request, await headersFor(headers, call, `the API "${key}"`), call.signal);
    };
    const { description, effect, parameters } = operation;
    this.registry.add(
      declareRemote(this.registry, { name, description, effect, parameters, returns, group: key, handler }, changes),
    );
  }
}
