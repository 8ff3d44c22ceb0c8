import { Vocabulary } from './vocabulary.js';
import { termsOf, weightOf } from './words.js';

// BM25F. The usual lengths are fixed, so that adding a tool changes no other tool's entry.
const FIELDS = {
  name: { weight: 3, usualLength: 3 },
  description: { weight: 1, usualLength: 15 },
  example: { weight: 1, usualLength: 20 },
  schemas: { weight: 0.5, usualLength: 30 },
};
const [K1, B] = [3, 0.3];
const KIN_WEIGHT = 0.7;
const BEST_CLAUSE_WEIGHT = 0.5;
const SIBLING_WEIGHT = 0.1;
const SIBLING_TERMS = 10;

interface Postings {
  slots: number[];
  weights: number[];
}

/** An inverted index, so that a request costs time only for the tools that share a term with it. */
export class LexicalIndex {
  private readonly postings = new Map<string, Postings>();
  private readonly vocabulary = new Vocabulary();
  private readonly termsBySlot = new Map<number, Map<string, number>>();

  /** `beside` has other texts, which also count towards how rare a term is. */
  constructor(private readonly beside?: LexicalIndex) {}

  add(slot: number, fields: Partial<Record<keyof typeof FIELDS, string>>): void {
    const counts = new Map<string, number>();
    for (const [field, text] of Object.entries(fields)) {
      const { weight, usualLength } = FIELDS[field as keyof typeof FIELDS];
      const terms = termsOf(text);
      const share = weight / (1 - B + (B * terms.length) / usualLength);
      for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + share);
    }
    for (const [term, count] of counts) {
      if (!this.postings.has(term)) {
        this.postings.set(term, { slots: [], weights: [] });
        this.vocabulary.add(term);
      }
      const { slots, weights } = this.postings.get(term)!;
      slots.push(slot);
      weights.push(count / (count + K1));
      counts.set(term, weights.at(-1)!);
    }
    this.termsBySlot.set(slot, counts);
  }

  remove(slot: number): void {
    for (const term of this.termsBySlot.get(slot)?.keys() ?? []) {
      const { slots, weights } = this.postings.get(term)!;
      const at = slots.indexOf(slot);
      slots.splice(at, 1);
      weights.splice(at, 1);
      if (slots.length === 0 && this.postings.delete(term)) this.vocabulary.remove(term);
    }
    this.termsBySlot.delete(slot);
  }

  /** Each tool's score for the whole request, plus a part of its score for the clause that it fits best. */
  score(clauses: readonly string[], size: number): Float32Array {
    const [total, best, current] = [new Float32Array(size), new Float32Array(size), new Float32Array(size)];
    const counted = new Set<string>();
    for (const clause of clauses) {
      current.fill(0);
      for (const [term, value] of this.valuesOf(clause)) {
        const { slots, weights } = this.postings.get(term)!;
        const inTotal = counted.has(term) ? 0 : 1;
        counted.add(term);
        for (let at = 0; at < slots.length; at++) {
          const slot = slots[at]!;
          const score = value * weights[at]!;
          total[slot]! += score * inTotal;
          if ((current[slot]! += score) > best[slot]!) best[slot] = current[slot]!;
        }
      }
    }
    for (let slot = 0; slot < size; slot++) total[slot]! += best[slot]! * BEST_CLAUSE_WEIGHT;
    return total;
  }

  /** Raises the tools that share the rarest terms of the best matches: a request's words may fit only one of a kind. */
  addSiblings(scores: Float32Array, leaders: readonly number[]): void {
    const shares = leaders.map((slot) => scores[slot]! / scores[leaders[0]!]!);
    for (const [place, leader] of leaders.entries()) {
      const shared = [...this.termsBySlot.get(leader)!].filter(([term]) => this.postings.get(term)!.slots.length > 1);
      const values = shared
        .map(([term, weight]) => [term, weight * this.rarityOf(term)] as const)
        .sort((a, b) => b[1] - a[1]);
      for (const [term, value] of values.slice(0, SIBLING_TERMS)) {
        const { slots, weights } = this.postings.get(term)!;
        const part = SIBLING_WEIGHT * shares[place]! * value;
        for (let at = 0; at < slots.length; at++) if (slots[at] !== leader) scores[slots[at]!]! += part * weights[at]!;
      }
    }
  }

  /** What a match is worth, for each known term that the text holds or nearly holds. */
  private valuesOf(text: string): Map<string, number> {
    const values = new Map<string, number>();
    for (const term of termsOf(text)) {
      const rarity = this.rarityOf(term);
      if (this.postings.has(term)) values.set(term, rarity * weightOf(term));
      for (const [kin, likeness] of this.vocabulary.kinOf(term)) {
        const value = KIN_WEIGHT * likeness * Math.min(rarity, this.rarityOf(kin)) * weightOf(term);
        values.set(kin, Math.max(value, values.get(kin) ?? 0));
      }
    }
    return values;
  }

  private rarityOf(term: string): number {
    const { beside } = this;
    const count = (this.postings.get(term)?.slots.length ?? 0) + (beside?.postings.get(term)?.slots.length ?? 0);
    return Math.log(1 + (this.termsBySlot.size + (beside?.termsBySlot.size ?? 0) - count + 0.5) / (count + 0.5));
  }
}
