import { LexicalIndex } from './lexical-index.js';
import { centreOf, SemanticIndex } from './semantic-index.js';
import type { VectorCache } from './vector-cache.js';

/** An example that fits a request better than its tool's own text takes the tool this far towards its own score. */
const PULL = { byWords: 0.5, byMeaning: 0.2 };

/** The tools' examples. Each is a text of its own, so that one which does not fit a request costs its tool nothing. */
export class ExampleIndex {
  readonly lexical: LexicalIndex;
  readonly semantic?: SemanticIndex;
  /** The number of slots, in use or free. */
  size = 0;
  private readonly slotsOfTool = new Map<number, number[]>();
  private readonly freeSlots: number[] = [];
  private readonly centres = new Map<number, Float32Array>();

  constructor(ofTools: LexicalIndex, cache: VectorCache | undefined) {
    this.lexical = new LexicalIndex(ofTools);
    this.semantic = cache && new SemanticIndex(cache);
  }

  add(tool: number, examples: readonly string[] = []): void {
    for (const example of examples) {
      const slot = this.freeSlots.pop() ?? this.size++;
      this.lexical.add(slot, { example });
      this.semantic?.add(slot, example);
      if (!this.slotsOfTool.get(tool)?.push(slot)) this.slotsOfTool.set(tool, [slot]);
    }
  }

  remove(tool: number): void {
    for (const slot of this.slotsOfTool.get(tool) ?? []) {
      this.lexical.remove(slot);
      this.semantic?.remove(slot);
      this.freeSlots.push(slot);
    }
    this.slotsOfTool.delete(tool);
    this.centres.delete(tool);
  }

  /** For each tool with examples, what they and its own text mean together. Its own text counts twice. */
  centresWith(ofTools: SemanticIndex): ReadonlyMap<number, Float32Array> {
    for (const [tool, slots] of this.slotsOfTool) {
      if (this.centres.has(tool)) continue;
      const own = ofTools.vectors.get(tool);
      const vectors = [own, own, ...slots.map((slot) => this.semantic!.vectors.get(slot))];
      if (vectors.every((vector) => vector !== undefined)) this.centres.set(tool, centreOf(vectors));
    }
    return this.centres;
  }

  /** Raises each tool's score by its best example's. */
  lift(ofTools: Float32Array, ofExamples: Float32Array, ranking: keyof typeof PULL): void {
    for (const [tool, slots] of this.slotsOfTool) {
      const best = slots.reduce((most, slot) => Math.max(most, ofExamples[slot]!), ofTools[tool]!);
      ofTools[tool]! += PULL[ranking] * (best - ofTools[tool]!);
    }
  }
}
