import type { RunEvent } from '../../run/state/events.js';
import { textOf } from '../../types/messages.js';

/** The text of a run, piece by piece. Text that had no deltas, as in a replayed run or a built summary, comes whole. */
export class StreamedText {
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
    const streamed = this.sinceReply;
    if (event.type === 'text_withdrawn' || event.type === 'replied') this.sinceReply = '';
    if (event.type === 'replied') {
      this.lastReply = textOf(event.message.content);
      return this.lastReply.startsWith(streamed) ? this.lastReply.slice(streamed.length) : '';
    }
    return event.type === 'ended' && !this.isMidReply && event.text !== this.lastReply ? event.text : '';
  }
}

/** For a protocol that cannot take text back. */
export const DISREGARD = '\n\n[Please disregard that.]\n\n';
