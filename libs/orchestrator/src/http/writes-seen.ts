import { EFFECTS } from '../core/effects.js';
import type { Call, CallStatus } from '../core/run.js';
import { writesNote } from '../prompt/summary.js';
import type { RunEvent } from '../run/events.js';

/** The writes that a response has seen its run make. */
export class WritesSeen {
  /** Also true for a resumed run, whose earlier writes were seen by another response. */
  mayHaveWritten = false;
  private readonly writes = new Map<string, Pick<Call, 'tool' | 'status'>>();

  hear(event: RunEvent): void {
    if (event.type === 'resumed') this.mayHaveWritten = true;
    else if (event.type === 'call_planned' && EFFECTS[event.effect].isWrite) this.note(event, 'skipped');
    else if (event.type === 'decided' && event.approve) this.note({ id: event.id, tool: '' }, 'skipped');
    else if (event.type === 'call_settled' && this.writes.has(event.id)) this.note(event, event.outcome.status);
    else if (event.type === 'call_started' && this.writes.has(event.id)) {
      this.note(event, 'unknown');
      this.mayHaveWritten = true;
    }
  }

  /** For the end of an error's message. */
  describe(): string {
    return writesNote([...this.writes.values()]);
  }

  private note({ id, tool }: { id: string; tool: string }, status: CallStatus): void {
    this.writes.set(id, { tool, status });
  }
}
