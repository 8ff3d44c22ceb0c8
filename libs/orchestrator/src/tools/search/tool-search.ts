import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { CallFailure } from '../../types/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../../types/tokens.js';
import { logFailure } from '../../util/log.js';
import { digestOf } from '../../util/portable-names.js';
import { StopSignal, within } from '../../util/stop-signal.js';
import { ToolRegistry } from '../registry.js';
import type { Tool } from '../tool.js';
import type { Embedder, RoutingOptions, ToolRanker } from './options.js';
import { type Query, type Ranking, ToolIndex } from './tool-index.js';

const RANKER_WAIT_MS = 10_000;
const MOST_REMEMBERED = 20_000;

export const EMBEDDER = Symbol('EMBEDDER');

/** Ranks the registry's tools for a request: by the user's ranker, or from one index. */
@Injectable()
export class ToolSearch implements OnApplicationBootstrap, OnModuleDestroy {
  readonly maxTools: number;
  private readonly ranker?: ToolRanker;
  private readonly index: ToolIndex;
  private readonly closed = new StopSignal();
  private rankings?: { of: readonly Tool[]; byDigest: Map<string, string[]> };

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

  /** Each request ranks its whole conversation again, so the names are kept. `permission` stands for `query.allows`. */
  async remembered(query: Query, permission: string): Promise<string[]> {
    if (!query.text.trim()) return [];
    const all = this.registry.all();
    if (this.rankings?.of !== all) this.rankings = { of: all, byDigest: new Map() };
    const [{ byDigest }, key] = [this.rankings, digestOf(permission + query.text, 32)];
    if (byDigest.has(key)) return byDigest.get(key)!;
    const { tools, isMakeshift } = await this.rank(query);
    const names = tools.map(({ spec }) => spec.name);
    if (!isMakeshift) byDigest.set(key, names);
    if (byDigest.size > MOST_REMEMBERED) byDigest.delete(byDigest.keys().next().value!);
    return names;
  }

  async rank(query: Query): Promise<Ranking> {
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
        return { tools: names.flatMap((name) => tools.get(name) ?? []).slice(0, query.limit), isMakeshift: false };
      }
    } catch (error) {
      if (this.closed.reason) return { tools: [], isMakeshift: true };
      logFailure('routing.ranker failed, so the built-in ranking is used', error);
    }
    this.index.follow(this.registry.all());
    const ranking = await this.index.rank(query);
    return this.ranker ? { ...ranking, isMakeshift: true } : ranking;
  }
}
