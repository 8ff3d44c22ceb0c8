import { Injectable } from '@nestjs/common';
import { interval, Observable, startWith } from 'rxjs';
import { RunFactory } from '../../run/run-factory.js';
import type { Coordinator, LiveEvent } from '../../store/coordinator.js';
import { StoreAccess } from '../../store/store-access.js';
import { RepliesSoFar, type TextPlace, withoutGaps } from './reply-so-far.js';

const REMIND_MS = 2_000;
const FORGET_MS = 10_000;

/** Brings a run's events to its followers as they happen. They cross to other instances only while one there asks. */
@Injectable()
export class LiveEvents {
  private readonly listeners = new Map<string, Set<(event: LiveEvent, place?: TextPlace) => void>>();
  private readonly replies = new RepliesSoFar();
  private readonly watchedElsewhere = new Map<string, NodeJS.Timeout>();
  private readonly coordinator: Coordinator;

  constructor(access: StoreAccess, factory: RunFactory) {
    this.coordinator = access.coordinator;
    if (!access.isConfigured) return;
    factory.events$.subscribe((event) => {
      const { runId, seq } = event;
      const place = this.replies.note(event);
      this.pass(event, place);
      if (this.watchedElsewhere.has(runId))
        this.coordinator.send({ type: 'event', event: seq === undefined ? event : { runId, seq }, place });
    });
    this.coordinator.signals$.subscribe((signal) => {
      if (signal.type === 'event') this.pass(signal.event, signal.place);
      if (signal.type === 'watch') this.noteWatcher(signal.id);
    });
  }

  /** `hasBegun`: the listener has followed this run before. */
  of(id: string, hasBegun: boolean): Observable<LiveEvent> {
    return new Observable<LiveEvent>((subscriber) => {
      const listener = withoutGaps((event) => subscriber.next(event), hasBegun);
      const ask = (): void => this.coordinator.send({ type: 'watch', id });
      this.listeners.set(id, (this.listeners.get(id) ?? new Set<typeof listener>()).add(listener));
      const missed = this.replies.catchUpOn(id);
      if (missed) listener(...missed);
      if (this.coordinator.isShared) subscriber.add(interval(REMIND_MS).pipe(startWith(0)).subscribe(ask));
      return () => {
        this.listeners.get(id)?.delete(listener);
        if (this.listeners.get(id)?.size === 0) this.listeners.delete(id);
      };
    });
  }

  private pass(event: LiveEvent, place?: TextPlace): void {
    this.listeners.get(event.runId)?.forEach((listen) => listen(event, place));
  }

  /** Also for a run that is not here, since it may come. */
  private noteWatcher(id: string): void {
    const [event, place] = this.replies.catchUpOn(id) ?? [];
    if (event) this.coordinator.send({ type: 'event', event, place });
    clearTimeout(this.watchedElsewhere.get(id));
    this.watchedElsewhere.set(id, setTimeout(() => this.watchedElsewhere.delete(id), FORGET_MS).unref());
  }
}
