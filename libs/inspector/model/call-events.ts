import type { InspectorEvent } from '../library.js';
import type { CallModel } from './items.js';

export type CallEvent = Exclude<
  Extract<InspectorEvent, { id: string }>,
  { type: 'call_planned' | 'early_start' | 'child_event' }
>;

/** What an event changes of its call. A new type of event does not compile until it is handled here. */
export function changeFor(call: CallModel, event: CallEvent): Partial<CallModel> {
  const { at } = event;
  switch (event.type) {
    case 'expanded':
      return { isExpanded: event.elements !== undefined, dependsOn: event.dependsOn };
    case 'call_started':
      return { status: 'running', start: call.start ?? event.startedAt ?? at, args: event.args };
    case 'progress':
      return { progress: event.data };
    case 'retrying':
      return { retries: [...call.retries, { at, delayMs: event.delayMs, cause: event.error?.message ?? '' }] };
    case 'call_parked': {
      const { on: waitsOn, args, needsOther, expiresAt } = event;
      return {
        status: waitsOn === 'approval' ? 'awaiting_approval' : 'waiting',
        parkedAt: at,
        waitsOn,
        args,
        needsOther,
        expiresAt,
      };
    }
    case 'decided': {
      const { approve, by, reason, args } = event;
      return { status: 'queued', decidedAt: at, decision: { approve, by, reason, args } };
    }
    case 'call_settled':
      return {
        doubt: event.outcome.status === 'unknown' ? event.outcome.error?.message : call.doubt,
        error: undefined,
        ...event.outcome,
        ...event.trace,
        end: event.endedAt ?? at,
        args: event.args,
      };
    case 'joined':
      return { ...event.outcome, end: at };
  }
}
