import { Inject, Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { defer, firstValueFrom, timeout } from 'rxjs';
import { logFailure } from '../../core/log.js';
import { ORCHESTRATOR_OPTIONS } from '../../core/tokens.js';
import { OpenAiEmbedder } from '../../providers/openai/openai-embedder.js';
import type { OrchestratorOptions } from '../../run/options.js';
import type { LinkedTool } from '../depends-on.js';
import { ToolCatalog, type ToolPermissions } from '../tool-catalog.js';
import { ToolOffer } from '../toolset.js';
import { type Query, ToolIndex } from './tool-index.js';

const RANKER_WAIT_MS = 10_000;

/** Gives each run its tools, from one index of the catalogue. */
@Injectable()
export class ToolRouter implements OnApplicationBootstrap {
  private readonly index: ToolIndex;
  private readonly maxTools: number;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: OrchestratorOptions,
    private readonly catalog: ToolCatalog,
  ) {
    const { embedder, maxTools = 20 } = options.routing ?? {};
    this.index = new ToolIndex(embedder && ('embed' in embedder ? embedder : new OpenAiEmbedder(embedder)));
    this.maxTools = maxTools;
  }

  // So that the first request does not pay for the index.
  onApplicationBootstrap(): void {
    if (this.catalog.list().length > this.maxTools && !this.options.routing?.ranker)
      this.index.follow(this.catalog.list());
  }

  /** `forced` is a tool that must be among those offered. */
  offerFor(permissions: ToolPermissions, forced?: string): ToolOffer {
    return new ToolOffer(this.catalog.permitted(permissions), this.maxTools, (query) => this.rank(query), forced);
  }

  private async rank(query: Query): Promise<LinkedTool[]> {
    const { ranker } = this.options.routing ?? {};
    try {
      if (ranker) {
        const tools = new Map(
          this.catalog
            .list()
            .filter(query.allows)
            .map((tool) => [tool.spec.name, tool]),
        );
        const names$ = defer(async () =>
          ranker.rank(
            query.text,
            Array.from(tools.values(), ({ spec }) => spec),
          ),
        );
        const names = await firstValueFrom(names$.pipe(timeout(RANKER_WAIT_MS)));
        return names.flatMap((name) => tools.get(name) ?? []).slice(0, query.limit);
      }
    } catch (error) {
      logFailure('routing.ranker failed, so the built-in ranking is used', error);
    }
    this.index.follow(this.catalog.list());
    return this.index.rank(query);
  }
}
