import type { RecoveryStage } from '../../call/call-in-flight.js';
import { outcomeFact } from '../../call/record.js';
import type { RunFeature } from '../../run/feature.js';
import { STOP_MESSAGES } from '../../run/run-stop.js';
import { callOf, isGroup } from '../../types/call-record.js';
import { isOpen, type Outcome } from '../../types/run.js';
export const subAssistants: RunFeature = {
  // As when its tool has been removed, or a message has steered its root.
  beforeRecord(run, fact) {
    const { child } = fact.type === 'call_settled' ? callOf(run.calls, fact.id) : {};
    if (!child?.started || !isOpen(child)) return;
    const error = { code: 'cancelled' as const, message: STOP_MESSAGES.cancelled };
    const outcome: Outcome = { status: 'skipped', error, attempts: 0 };
    for (const call of child.calls.values())
      if (!call.outcome && !isGroup(call))
        run.record(outcomeFact(call, run.ask('outcomeIfClosed', call, outcome) ?? outcome));
    run.root.record(
      Object.assign(
        { type: 'ended' as const, status: 'cancelled' as const, text: '', error },
        { thread: child.thread },
      ),
    );
  },

  afterRecord({ root: { outerRun } }, fact) {
    if ('usage' in fact && fact.usage && outerRun?.state.status === 'running')
      outerRun.record({ type: 'usage_added', usage: fact.usage });
  },
};

export const reenterChild: RecoveryStage = (next) => (call) =>
  call.record.child && call.tool?.childRun ? call.run.runCall(call) : next(call);
