import type { RunEvent } from '../../run/state/events.js';
import type { LiveEvent } from '../../store/coordinator.js';
import { setMostRecent } from '../../util/recent.js';

// Text is not stored until its reply is complete. Someone who starts to follow in mid-reply must still get its start,
// since "take it" is not the same as "Do not take it".

type Delta = Extract<LiveEvent, { type: 'text_delta' }>;

/** Where a delta belongs. */
export interface TextPlace {
  /** The fact that its reply follows. */
  afterSeq: number;
  /** How often text has been taken back since that fact. */
  withdrawals: number;
  offset: number;
  /** It holds all the text so far. */
  isCatchUp?: true;
}

/** A run that another process takes over ends here with no event. */
const MOST_RUNS = 20_000;

/** The text of the replies that this process is being sent. */
export class RepliesSoFar {
  private readonly byRun = new Map<string, Omit<TextPlace, 'offset'> & { said?: Delta }>();

  /** Takes in an event, and gives a delta its place. */
  note(event: RunEvent): TextPlace | undefined {
    const { type, runId, seq } = event;
    const reply = this.byRun.get(runId);
    if (type === 'ended' || type === 'paused') this.byRun.delete(runId);
    else if (seq !== undefined) setMostRecent(this.byRun, runId, { afterSeq: seq, withdrawals: 0 }, MOST_RUNS);
    else if (reply && type === 'text_withdrawn')
      Object.assign(reply, { said: undefined, withdrawals: reply.withdrawals + 1 });
    if (!reply || type !== 'text_delta') return undefined;
    const before = reply.said?.text ?? '';
    reply.said = { ...event, seq: undefined, text: before + event.text };
    return { afterSeq: reply.afterSeq, withdrawals: reply.withdrawals, offset: before.length };
  }

  catchUpOn(runId: string): [Delta, TextPlace] | undefined {
    const { said, ...place } = this.byRun.get(runId) ?? {};
    return said && [said, { ...(place as TextPlace), offset: 0, isCatchUp: true }];
  }
}

/** Passes each character on once, and none before those in front of it. `hasBegun`: the listener may show some text already. */
export function withoutGaps(
  listen: (event: LiveEvent) => void,
  hasBegun: boolean,
): (event: LiveEvent, place?: TextPlace) => void {
  let [reply, heard, lastSeq] = ['', 0, 0];
  return (event, place) => {
    lastSeq = Math.max(lastSeq, event.seq ?? 0);
    if (!place) return listen(event);
    const { runId, at, text } = event as Delta;
    const { afterSeq, withdrawals, offset, isCatchUp } = place;
    if (reply !== `${afterSeq} ${withdrawals}`) [reply, heard] = [`${afterSeq} ${withdrawals}`, 0];
    if (offset > heard || offset + text.length <= heard) return;
    if (lastSeq < afterSeq) listen({ runId, seq: (lastSeq = afterSeq) });
    if (isCatchUp && heard === 0 && hasBegun) listen({ type: 'text_withdrawn', runId, at });
    listen({ ...(event as Delta), text: text.slice(heard - offset) });
    heard = offset + text.length;
  };
}
