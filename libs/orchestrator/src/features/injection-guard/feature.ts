import type { CallInFlight, Result, Stage } from '../../call/call-in-flight.js';
import { refused } from '../../call/outcome.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { RunFeature } from '../../run/feature.js';
import { actsOutside } from '../../tools/tool.js';
import { callOf } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { idOf } from '../../types/run.js';
import { suspicionInWords } from '../../types/suspicion.js';
import { evidenceOfInput, evidenceOfRun, evidenceOfTask } from './evidence.js';
import { Guard } from './guard.js';
export const injectionGuard: RunFeature = {
  onCreate({ settings, parent, state }, started) {
    // A child's assistant may have the guard, though this one has not.
    if (!settings.injectionGuard && !settings.toolset.registry.hasSubAssistants) return;
    started.evidence = parent
      ? evidenceOfTask(parent, callOf(parent.calls, state.thread!), started.input)
      : evidenceOfInput(started.input);
  },
  mayHold: (run, tool) => (isGuarded(run) && actsOutside(tool)) || undefined,
  onMemory(run, memory) {
    if (run.state.started!.evidence) memory.evidence = evidenceOfRun(run);
  },
};

/** A given plan is the application's own, or its client's. */
const isGuarded = ({ settings, state }: ActiveRun): boolean =>
  !!settings.injectionGuard && state.started!.plan === undefined;

export const guardAgainstInjection: Stage = (tool, next) => {
  if (!actsOutside(tool)) return next;
  const judge = async (call: CallInFlight): Promise<Result> => {
    const { run, caller } = call;
    const because = await (run.turn!.guard ??= new Guard(run)).suspicionsOf(call);
    if (because.length === 0) return next(call);
    if (run.journal.saved && idOf(caller.user) !== undefined) return next(Object.assign(call, { because }));
    const advice = 'Nobody can be asked to approve it. Do not send it again: tell the user.';
    return refused(new CallFailure('untrusted_input', `Not run. ${suspicionInWords(because)} ${advice}`));
  };
  return (call) => {
    // A workflow's steps and an undo are the application's own. The others have been decided on, or have begun.
    const { workflow, undoes, decision, key } = call.record;
    const isExempt = workflow ?? undoes ?? decision ?? key ?? call.probe === 'guards';
    return isGuarded(call.run) && !isExempt ? judge(call) : next(call);
  };
};
