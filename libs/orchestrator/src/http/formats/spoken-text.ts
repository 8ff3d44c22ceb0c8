import type { RunEvent } from '../../core/events.js';
import { textOf } from '../../core/messages.js';

/** The text of a run, piece by piece. Text that had no deltas, as in a replayed run or a built summary, comes whole. */
export class SpokenText {
  private sinceReply = '';
  private lastReply = '';

  /** True if the current reply has shown some text. */
  get isMidReply(): boolean {
    return this.sinceReply !== '';
  }

  /** The text that this event adds. */
  next(event: RunEvent): string {
    if (event.type === 'text_delta') {
      this.sinceReply += event.text;
      return event.text;
    }
    const spoken = this.sinceReply;
    if (event.type === 'text_withdrawn' || event.type === 'replied') this.sinceReply = '';
    if (event.type === 'replied') {
      this.lastReply = textOf(event.message.content);
      return this.lastReply.startsWith(spoken) ? this.lastReply.slice(spoken.length) : '';
    }
    return event.type === 'ended' && !this.isMidReply && event.text !== this.lastReply ? event.text : '';
  }
}
