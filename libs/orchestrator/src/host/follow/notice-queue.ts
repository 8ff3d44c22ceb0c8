import type { RunEvent } from '../../run/state/events.js';
import type { LiveEvent } from '../../store/coordinator.js';

/** The place between two facts. For the first notices heard, it is known only once a fact follows them. */
interface Gap {
  afterSeq?: number;
}

/** Holds a run's live notices, to put them back in their places among the facts that are read from the store. */
export class NoticeQueue {
  private readonly held = new Set<{ notice: RunEvent; gap: Gap }>();
  private gap: Gap = {};

  hear(event: LiveEvent): void {
    if (event.seq === undefined) return void this.held.add({ notice: event, gap: this.gap });
    this.gap.afterSeq ??= event.seq - 1;
    this.gap = { afterSeq: event.seq };
  }

  /** The notices that came right after this fact. Older ones are too late to mean anything, and are dropped. */
  *takeAfter(seq: number, isLatest: boolean): Generator<RunEvent> {
    for (const entry of this.held) {
      const { afterSeq = isLatest ? seq : Infinity } = entry.gap;
      if (afterSeq > seq) return;
      this.held.delete(entry);
      if (afterSeq === seq) yield entry.notice;
    }
  }
}
