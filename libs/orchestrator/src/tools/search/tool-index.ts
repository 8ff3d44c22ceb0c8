import { logWarning } from '../../util/log.js';
import { type StopSignal, within } from '../../util/stop-signal.js';
import { messageOf } from '../../util/text.js';
import type { Tool } from '../tool.js';
import { ExampleIndex } from './example-index.js';
import { fuse, type Meaning } from './fuse.js';
import { LexicalIndex } from './lexical-index.js';
import type { Embedder } from './options.js';
import { likeness, SemanticIndex } from './semantic-index.js';
import { fieldsOf, neededBy, passageOf, producedBy } from './tool-text.js';
import { VectorCache } from './vector-cache.js';
import { clausesOf } from './words.js';

export interface Query {
  text: string;
  limit: number;
  allows: (tool: Tool) => boolean;
  /** Waits for missing vectors. A run does not, and ranks by words until they are there. */
  waitsForVectors?: boolean;
}

export interface Ranking {
  /** Best first. */
  tools: Tool[];
  /** The embedder or the ranker could not be used, so asking later may give a better one. */
  isMakeshift: boolean;
}

const MOST_QUERY_CHARS = 2_000;
const EMBEDDER_WAIT_MS = 2_000;
const EMBEDDER_REST_MS = 30_000;
/** This many of the best tools lift their siblings, and the producers of what they need. */
const LEADERS = 3;

/** Ranks tools for a request: by words, and by meaning if there is an embedder. */
export class ToolIndex {
  private readonly tools: (Tool | undefined)[] = [];
  private readonly slots = new Map<Tool, number>();
  private readonly freeSlots: number[] = [];
  private readonly producers = new Map<string, Set<number>>();
  private readonly lexical = new LexicalIndex();
  private readonly semantic?: SemanticIndex;
  private readonly examples: ExampleIndex;
  private readonly cache?: VectorCache;
  private indexed?: readonly Tool[];
  private embedderRestsUntil = 0;

  constructor(
    embedder: Embedder | undefined,
    private readonly closed: StopSignal,
  ) {
    this.cache = embedder && new VectorCache(embedder, closed);
    this.semantic = this.cache && new SemanticIndex(this.cache);
    this.examples = new ExampleIndex(this.lexical, this.cache);
  }

  /** Reads only the tools that changed. `all` is the same list for as long as none did. */
  follow(all: readonly Tool[]): void {
    if (all === this.indexed) return;
    this.indexed = all;
    const current = new Set(all);
    for (const [tool, slot] of this.slots) if (!current.has(tool)) this.remove(tool, slot);
    for (const tool of all) if (!this.slots.has(tool)) this.add(tool);
    void this.withEmbedder(() => this.fill());
  }

  /** Without an embedder, a tool that nothing links to the request is left out. */
  async rank({ text: full, limit, allows, waitsForVectors }: Query): Promise<Ranking> {
    // The request in a long text is at its start or its end.
    const text =
      full.length > MOST_QUERY_CHARS
        ? `${full.slice(0, MOST_QUERY_CHARS / 2)}\n${full.slice(-MOST_QUERY_CHARS / 2)}`
        : full;
    const clauses = clausesOf(text);
    const meaning =
      clauses.length && this.semantic
        ? await this.withEmbedder((semantic) => this.meaningOf(semantic, text, clauses, waitsForVectors))
        : undefined;
    const { examples } = this;
    const words = {
      tools: this.lexical.score(clauses, this.tools.length),
      examples: examples.size > 0 ? examples.lexical.score(clauses, examples.size) : new Float32Array(),
    };
    const { tools: scores, examples: ofExamples } = fuse(words, meaning, text);
    examples.lift(scores, ofExamples, meaning ? 'byMeaning' : 'byWords');
    if (!meaning) this.lexical.addSiblings(scores, this.best(scores, LEADERS, allows));
    const slots = this.withProducers(this.best(scores, limit, allows), scores, allows).slice(0, limit);
    return { tools: slots.map((slot) => this.tools[slot]!), isMakeshift: !!this.semantic && !meaning };
  }

  private async meaningOf(
    semantic: SemanticIndex,
    text: string,
    clauses: string[],
    waitsForVectors?: boolean,
  ): Promise<Meaning | undefined> {
    const { examples } = this;
    if (waitsForVectors) await this.fill();
    else if (semantic.missingShare + examples.semantic!.missingShare > 0) void this.withEmbedder(() => this.fill());
    if (semantic.missingShare > 0.1) return undefined;
    const { indexed } = this;
    const embedding = this.cache!.vectorsOf([text, ...(clauses.length > 1 ? clauses : [])]);
    const vectors = await (waitsForVectors ? embedding : within(embedding, this.closed, EMBEDDER_WAIT_MS, 'it'));
    if (indexed !== this.indexed) return undefined;
    return {
      tools: likeness(vectors, semantic.vectors, this.tools.length),
      examples: likeness(vectors, examples.semantic!.vectors, examples.size),
      centres: likeness(vectors, examples.centresWith(semantic), this.tools.length),
    };
  }

  private async fill(): Promise<void> {
    await this.semantic!.fill();
    await this.examples.semantic!.fill();
  }

  private async withEmbedder<T>(use: (semantic: SemanticIndex) => Promise<T>): Promise<T | undefined> {
    if (!this.semantic || this.closed.reason || Date.now() < this.embedderRestsUntil) return undefined;
    try {
      return await use(this.semantic);
    } catch (error) {
      if (Date.now() >= this.embedderRestsUntil && !this.closed.reason) {
        logWarning(
          `routing.embedder failed, so ranking is lexical for ${EMBEDDER_REST_MS / 1_000} s: ${messageOf(error)}`,
        );
      }
      this.embedderRestsUntil = Date.now() + EMBEDDER_REST_MS;
      return undefined;
    }
  }

  private best(scores: Float32Array, limit: number, allows: Query['allows']): number[] {
    const best: number[] = [];
    for (let slot = 0, floor = 0; slot < scores.length; slot++) {
      const score = scores[slot]!;
      if (score <= floor || !this.tools[slot] || !allows(this.tools[slot]!)) continue;
      best.splice(best.findLastIndex((other) => scores[other]! >= score) + 1, 0, slot);
      if (best.length > limit) best.pop();
      if (best.length === limit) floor = scores[best.at(-1)!]!;
    }
    return best;
  }

  /** A request names its goal, and not the look-up that gives the goal its id. */
  private withProducers(ranked: number[], scores: Float32Array, allows: Query['allows']): number[] {
    const places = new Map(ranked.map((slot, place) => [slot, place]));
    for (const [place, slot] of ranked.slice(0, LEADERS).entries()) {
      for (const field of neededBy(this.tools[slot]!)) {
        let producer: number | undefined;
        for (const other of this.producers.get(field) ?? []) {
          if ((producer === undefined || scores[other]! > scores[producer]!) && allows(this.tools[other]!))
            producer = other;
        }
        if (producer === undefined) continue;
        const own = places.get(producer) ?? ranked.length;
        places.set(producer, Math.min(own, (own + place) / 2));
      }
    }
    return [...places.keys()].sort((a, b) => places.get(a)! - places.get(b)!);
  }

  private add(tool: Tool): void {
    const slot = this.freeSlots.pop() ?? this.tools.length;
    this.tools[slot] = tool;
    this.slots.set(tool, slot);
    this.lexical.add(slot, fieldsOf(tool));
    this.semantic?.add(slot, passageOf(tool));
    this.examples.add(slot, tool.spec.examples);
    for (const field of producedBy(tool))
      this.producers.set(field, (this.producers.get(field) ?? new Set<number>()).add(slot));
  }

  private remove(tool: Tool, slot: number): void {
    this.tools[slot] = undefined;
    this.slots.delete(tool);
    this.freeSlots.push(slot);
    this.lexical.remove(slot);
    this.semantic?.remove(slot);
    this.examples.remove(slot);
    for (const field of producedBy(tool)) {
      this.producers.get(field)?.delete(slot);
      if (this.producers.get(field)?.size === 0) this.producers.delete(field);
    }
  }
}
