import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { CallFailure } from '../../types/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../../types/tokens.js';
import { logFailure } from '../../util/log.js';
import { StopSignal, within } from '../../util/stop-signal.js';
import { ToolRegistry } from '../registry.js';
import type { Tool } from '../tool.js';
import type { Embedder, RoutingOptions, ToolRanker } from './options.js';
import { type Query, ToolIndex } from './tool-index.js';

const RANKER_WAIT_MS = 10_000;

export const EMBEDDER = Symbol('EMBEDDER');

/** Ranks the registry's tools for a request: by the user's ranker, or from one index. */
@Injectable()
export class ToolSearch implements OnApplicationBootstrap, OnModuleDestroy {
  readonly maxTools: number;
  private readonly ranker?: ToolRanker;
  private readonly index: ToolIndex;
  private readonly closed = new StopSignal();

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) { routing = {} }: { routing?: RoutingOptions },
    @Inject(EMBEDDER) embedder: Embedder | null,
    private readonly registry: ToolRegistry,
  ) {
    this.maxTools = routing.maxTools ?? 20;
    this.ranker = routing.ranker;
    this.index = new ToolIndex(embedder ?? undefined, this.closed);
  }

  // So that the first request does not pay for the index.
  onApplicationBootstrap(): void {
    if (this.registry.all().length > this.maxTools && !this.ranker) this.index.follow(this.registry.all());
  }

  onModuleDestroy(): void {
    this.closed.stop(new CallFailure('cancelled', 'The application is shutting down.'));
  }

  async rank(query: Query): Promise<Tool[]> {
    try {
      if (this.ranker) {
        const tools = new Map(
          this.registry
            .all()
            .filter(query.allows)
            .map((tool) => [tool.spec.name, tool]),
        );
        const specs = Array.from(tools.values(), ({ spec }) => spec);
        const names = await within(this.ranker.rank(query.text, specs), this.closed, RANKER_WAIT_MS, 'It');
        return names.flatMap((name) => tools.get(name) ?? []).slice(0, query.limit);
      }
    } catch (error) {
      if (this.closed.reason) return [];
      logFailure('routing.ranker failed, so the built-in ranking is used', error);
    }
    this.index.follow(this.registry.all());
    return this.index.rank(query);
  }
}
