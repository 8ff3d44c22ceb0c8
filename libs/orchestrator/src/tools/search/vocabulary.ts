const LEAST_LIKENESS = 0.5;
const MOST_KIN = 8;
const MOST_REMEMBERED = 20_000;

function trigramsOf(term: string): string[] {
  const padded = ` ${term} `;
  return /^\p{L}{3}/u.test(term) ? [...new Set(Array.from(term, (_, at) => padded.slice(at, at + 3)))] : [];
}

/**
 * Finds the known terms that are spelt like one: a form that the stemmer misses, a typing error, or a name that runs
 * words together. Matching terms, and not tools, keeps this cheap in a large catalogue.
 */
export class Vocabulary {
  private readonly termsByTrigram = new Map<string, Set<string>>();
  private readonly remembered = new Map<string, [term: string, likeness: number][]>();

  add(term: string): void {
    for (const trigram of trigramsOf(term))
      this.termsByTrigram.set(trigram, (this.termsByTrigram.get(trigram) ?? new Set<string>()).add(term));
    if (this.remembered.size > 0) this.remembered.clear();
  }

  remove(term: string): void {
    for (const trigram of trigramsOf(term)) this.termsByTrigram.get(trigram)?.delete(term);
    if (this.remembered.size > 0) this.remembered.clear();
  }

  kinOf(term: string): [term: string, likeness: number][] {
    if (this.remembered.size > MOST_REMEMBERED) this.remembered.clear();
    if (!this.remembered.has(term)) this.remembered.set(term, this.search(term));
    return this.remembered.get(term)!;
  }

  private search(term: string): [string, number][] {
    const shared = new Map<string, number>();
    for (const trigram of trigramsOf(term)) {
      for (const other of this.termsByTrigram.get(trigram) ?? []) shared.set(other, (shared.get(other) ?? 0) + 1);
    }
    const kin: [string, number][] = [];
    for (const [other, count] of shared) {
      const [shorter, longer] = other.length < term.length ? [other, term] : [term, other];
      const isPart = shorter.length >= 4 && longer.includes(shorter);
      const likeness = Math.max((2 * count) / (term.length + other.length), isPart ? 0.6 : 0);
      if (other !== term && likeness >= LEAST_LIKENESS) kin.push([other, likeness]);
    }
    return kin.sort((a, b) => b[1] - a[1]).slice(0, MOST_KIN);
  }
}
