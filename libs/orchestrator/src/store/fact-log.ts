import { getHeapStatistics } from 'node:v8';
import { threadOfFact } from '../run/state/facts.js';
import { StoreError } from '../types/errors.js';
import type { Owner } from '../types/owner.js';
import { pauseIfDue } from '../util/pace.js';
import { upgradeFact } from './format.js';
import { SharedValues } from './shared-values.js';
import type { RunStore, StoredFact } from './store.js';

/** Reading a run stops here, so that it cannot bring down the process, and with it every other run. */
const MOST_HEAP_SHARE = 0.7;

const isEnd = (fact?: StoredFact): boolean => fact?.type === 'ended' && !threadOfFact(fact);

/** The facts of one stored run, as far as they have been read. */
export class FactLog {
  readonly facts: StoredFact[] = [];
  readonly values = new SharedValues();
  private reading: Promise<unknown> = Promise.resolve();
  private next?: Promise<void>;
  /** A late outcome can add facts to a run that has ended. */
  private mayGoOn = false;

  constructor(
    private readonly store: Pick<RunStore, 'facts'>,
    private readonly run: Owner & { id: string },
  ) {}

  /** Resolves once it has all that was saved before this call. Those who ask during one read share the next. */
  refresh(): Promise<void> {
    this.next ??= this.reading.then(() => {
      this.next = undefined;
      return this.read();
    });
    this.reading = this.next.catch(() => undefined);
    return this.next;
  }

  private async read(): Promise<void> {
    for (let pages = 0; this.mayGoOn || !isEnd(this.facts.at(-1)); pages++) {
      if (pages > 1) this.checkHeap();
      const page = await this.store.facts(this.run.id, this.facts.length);
      if (page.length === 0) return;
      for (const fact of page) {
        this.mayGoOn ||= fact.type === 'call_settled' && fact.outcome.status === 'unknown';
        this.facts.push(this.values.unpack(upgradeFact(fact, this.run)));
        const pause = pauseIfDue();
        if (pause) await pause;
      }
    }
  }

  private checkHeap(): void {
    const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
    if (used > MOST_HEAP_SHARE * limit)
      throw new StoreError(
        'store_unavailable',
        `Run ${this.run.id} is too large to read with the memory that is free now.`,
      );
  }
}
