import type { Settlement } from '../features/waiting/answer.js';
import type { ActiveRun } from './active-run.js';

/** What reaches a run from outside. Any process may add to a run's mailbox, but only the one that has the run records. */
export type Mail = Settlement;

/** The mail of one run, as far as this process has read it. */
export class Mailbox {
  /** The run is about to park or end. What comes from now on makes it due in its store. */
  isClosed = false;
  /** How much of the mail the run's facts hold. */
  seen: number;
  count = 0;
  private reading: Promise<unknown> = Promise.resolve();

  constructor(private readonly run: ActiveRun) {
    this.seen = run.state.settlementsSeen ?? 0;
  }

  /** If the store is away, the run parks with mail that it has not seen, and the store wakes it for that. */
  read(): Promise<unknown> {
    if (this.run.parent) return this.run.parent.mailbox!.read();
    return (this.reading = this.reading.then(async () => {
      const mail = await this.run.journal.readMail(this.count).catch(() => []);
      this.count += mail.length;
      await this.run.tell('onMail', mail);
    }));
  }
}
