import type { StoreAccess } from '../store/store-access.js';
import type { UserStore } from '../store/store-queue.js';
import type { RunHeader } from '../store/store.js';
import type { Mail } from './mailbox.js';
import type { Listener, RunEvent } from './state/events.js';
import type { Fact, Stamped } from './state/facts.js';

/** Where a run's facts go. It passes each event on once all that came before it is safe. */
export interface Journal {
  /** Set if the run has a store. A run that stops here can then go on in another process. */
  readonly saved?: SavedRun;
  add(fact: Stamped<Fact> | undefined, event: RunEvent | undefined): void;
  /** Resolves once every fact so far is durable. `undefined` if there is nothing to wait for. */
  commit(): Promise<void> | undefined;
  /** Adds to the mailbox of this run, or of an earlier one. */
  sendMail(runId: string, mail: Mail): Promise<void>;
  /** The run's mail, or an earlier run's, in order and without the first `from`. */
  readMail(from: number, runId?: string): Promise<Mail[]>;
}

/** A run's place in its store. */
export interface SavedRun {
  access: StoreAccess;
  store: UserStore;
  /** At the epoch that this process holds. */
  header: RunHeader;
  /** For other work on the store. A run that nobody waits for tries it again while the store is away. */
  patiently: <T>(work: () => Promise<T>) => Promise<T>;
}

/** For a run without a store, which ends with its process. */
export class UnsavedJournal implements Journal {
  private mail?: Mail[];

  constructor(
    private readonly emit: Listener,
    /** Gets the facts, if they are needed after the run. */
    private readonly kept?: Stamped<Fact>[],
  ) {}

  add(fact: Stamped<Fact> | undefined, event: RunEvent | undefined): void {
    if (fact) this.kept?.push(fact);
    if (event) this.emit(event);
  }

  commit(): undefined {}

  async sendMail(_runId: string, mail: Mail): Promise<void> {
    (this.mail ??= []).push(mail);
  }

  async readMail(from: number): Promise<Mail[]> {
    return this.mail?.slice(from) ?? [];
  }
}
