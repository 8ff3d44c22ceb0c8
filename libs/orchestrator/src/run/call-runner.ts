import { fingerprintOf, Repeats } from '../call/ledger.js';
import { CallFailure } from '../core/errors.js';
import type { JsonObject } from '../core/json.js';
import { logFailure } from '../core/log.js';
import type { Outcome } from '../core/run.js';
import { CONDITION_FALSE, expand } from '../plan/expand.js';
import { findBlocker, joinedOutcome, lentArguments, resolve, usesFallback } from '../plan/inputs.js';
import type { Step } from '../plan/step.js';
import { invalidArguments } from '../schema/problems.js';
import { repair } from '../schema/repair.js';
import type { LinkedTool } from '../tools/depends-on.js';
import type { CallScope } from '../tools/tool.js';
import type { CallHost } from './active-run.js';
import type { ResolvedCall } from './facts.js';
import { deniedOutcome, lostOutcome, recorded, wasWriting } from './open-calls.js';
import { recordExpansion } from './record-steps.js';
import { callOf, type CallState, isPending } from './state.js';
import { listCalls } from './view.js';

interface Settled extends ResolvedCall {
  outcome: Outcome;
}

/** What earlier events mean for one invocation. */
interface Terms {
  /** The key of an earlier try that may have taken effect. */
  earlierKey?: string;
  needsApproval?: CallScope['needsApproval'];
}

function notRun(status: 'failed' | 'skipped', failure: CallFailure, args: JsonObject): Settled {
  // Refused arguments may still hold the stand-ins for long numbers and composed text.
  return { args: JSON.parse(JSON.stringify(args)), outcome: { status, error: failure.toJSON(), attempts: 0 } };
}

const refused = (failure: CallFailure): Outcome => ({ status: 'failed', error: failure.toJSON(), attempts: 0 });
const always = (): boolean => true;

/** Takes each step of one turn from its dependencies' outcomes to its own. */
export class CallRunner {
  private repeats?: Repeats;

  constructor(
    private readonly run: CallHost,
    private readonly turn: number,
  ) {}

  /**
   * Records one outcome for the step, whatever goes wrong, or gives the steps that replace it. It records none for a
   * call that waits for approval, or that a suspended run will take up again.
   */
  async settle(step: Step): Promise<Step[] | void> {
    const { run } = this;
    const { id, toolName: tool } = step;
    if (step.joins)
      return run.record({ type: 'joined', id, outcome: joinedOutcome(id, usesFallback(step, run.state), run.state) });
    const before = callOf(run.state, id);
    if (isPending(before)) return;
    const isLost = wasWriting(before);

    let settled: Settled | Step[];
    try {
      settled = await this.outcomeOf(step, before);
    } catch (error) {
      const isExplained = error instanceof CallFailure;
      if (!isExplained) logFailure(`Call ${id} of run ${run.state.id} failed`, error);
      settled = isExplained
        ? notRun('failed', error, step.template.args)
        : notRun('failed', new CallFailure('internal', 'The call failed unexpectedly.'), {});
    }
    if (Array.isArray(settled)) return settled;
    const { status, error, attempts } = settled.outcome;
    if (status === 'awaiting_approval' || (run.isSuspending && error?.code === 'cancelled' && status !== 'ok')) return;
    if (isLost) {
      const outcome = status === 'ok' || (status === 'unknown' && attempts > 0) ? settled.outcome : lostOutcome();
      settled = { ...recorded(before), outcome: { ...outcome, attempts: attempts + 1 } };
    }
    run.record({ type: 'call_settled', id, tool, ...settled });
  }

  private async outcomeOf(step: Step, before: CallState): Promise<Settled | Step[]> {
    const { state, stop, settings } = this.run;
    const { tool, faults } = step;
    if (before.decision?.approve === false) return { ...recorded(before), outcome: deniedOutcome(before.decision) };
    if (!tool || faults.length > 0) {
      throw new CallFailure(faults[0]!.code, [...new Set(faults.slice(0, 20).map(({ message }) => message))].join(' '));
    }
    const blocker = stop.reason ?? findBlocker(step, state);
    if (blocker) return notRun('skipped', blocker, before.args ?? step.template.args);
    if (settings.catalog.find(step.toolName)?.bound !== tool.bound) {
      throw new CallFailure('unknown_tool', `${step.toolName} was removed before this call could start.`);
    }
    if (step.control) {
      const expansion = expand(step, step.control, state, settings.limits);
      if (!expansion) return notRun('skipped', CONDITION_FALSE, step.template.args);
      recordExpansion(this.run, this.turn, expansion);
      return [...expansion.calls, expansion.rest];
    }

    // What was approved or had started runs exactly as it was recorded.
    let call = recorded(before);
    if (!before.args) {
      const filled = resolve(step.template, state, settings.limits.maxValueBytes);
      const { args, problems } = repair(filled, tool.spec.parameters, tool.offered);
      if (problems.length > 0) return notRun('failed', invalidArguments(problems), args);
      call = { args, lent: lentArguments(step, tool, state) };
      if (tool.spec.effect !== 'read' || tool.bound.approval) call.fingerprint = fingerprintOf(tool, args, call.lent);
    }
    const outcome = await this.runUnlessDone(before, tool, call);
    const isTainted = outcome.status === 'ok' && usesFallback(step, state);
    return { ...call, outcome: isTainted ? { ...outcome, fromFallback: true } : outcome };
  }

  /** Looks first at what became of the same call before: in this run, or earlier in its conversation. */
  private async runUnlessDone(before: CallState, tool: LinkedTool, call: ResolvedCall): Promise<Outcome> {
    const { fingerprint } = call;
    const { approval, spec } = tool.bound;
    const isIdempotent = spec.effect === 'idempotent-write';
    if (wasWriting(before))
      return isIdempotent ? this.invoke(before, tool, call, { earlierKey: before.key }) : lostOutcome();
    if (fingerprint === undefined) return this.invoke(before, tool, call, {});

    const repeats = (this.repeats ??= new Repeats(this.run.state.calls.values(), this.turn));
    const denied = repeats.denialOf(fingerprint);
    if (denied?.outcome) return denied.outcome;
    const doubted = repeats.doubtAbout(fingerprint, isIdempotent);
    if (doubted && !isIdempotent) {
      const message = 'Not run: the same call may already have taken effect. Check with a read, or tell the user.';
      return refused(new CallFailure('repeat_refused', message));
    }
    const done = doubted || before.decision ? undefined : repeats.takeDone(fingerprint);
    if (done?.outcome) return { ...done.outcome, attempts: 0, repeatOf: done.outcome.repeatOf ?? done.id };

    const oldDoubt = this.run.past?.doubts.find((doubt) => doubt.fingerprint === fingerprint);
    const mayRepeat = oldDoubt !== undefined && !isIdempotent;
    const isKeyUsed = (key: string): boolean => [...this.run.state.calls.values()].some((other) => other.key === key);
    const earlierKey =
      doubted?.key ?? (oldDoubt && isIdempotent && !isKeyUsed(oldDoubt.key) ? oldDoubt.key : undefined);
    const needsApproval = before.decision ? undefined : mayRepeat ? always : approval && (approval.when ?? always);
    const outcome = await this.invoke(before, tool, call, { earlierKey, needsApproval });
    return outcome.status === 'awaiting_approval' ? (this.park(before, tool, call, mayRepeat) ?? outcome) : outcome;
  }

  /** Returns an outcome only if the call cannot wait. */
  private park(
    { id }: CallState,
    { bound, spec }: LinkedTool,
    call: ResolvedCall,
    mayRepeat: boolean,
  ): Outcome | undefined {
    if (this.run.state.started?.userId === undefined) {
      return refused(
        new CallFailure('forbidden', 'This call needs approval, and only a run whose user has an id can ask for it.'),
      );
    }
    const { by, expiresMs } = bound.approval ?? {};
    const terms = {
      needsOther: by && true,
      mayRepeat: mayRepeat || undefined,
      expiresAt: expiresMs && Date.now() + expiresMs,
    } as const;
    this.run.record({ type: 'call_parked', id, tool: spec.name, ...call, ...terms });
    return undefined;
  }

  private invoke({ id }: CallState, { bound, spec }: LinkedTool, call: ResolvedCall, terms: Terms): Promise<Outcome> {
    const { run } = this;
    const key = terms.earlierKey ?? `${run.state.id}:${id}`;
    const scope: CallScope = {
      runId: run.state.id,
      callId: id,
      idempotencyKey: key,
      caller: run.settings.caller,
      stop: run.stop,
      mayHaveWritten: terms.earlierKey !== undefined,
      maxValueBytes: run.settings.limits.maxValueBytes,
      needsApproval: terms.needsApproval,
      finishedCalls: () => listCalls(run.state).filter(({ status }) => status !== 'awaiting_approval'),
      notify: (notice) => run.notify(notice),
      begin: () => {
        run.record({ type: 'call_started', id, tool: spec.name, key, ...call });
        if (spec.effect === 'read') return undefined;
        return run.journal?.commit().catch(() => {
          throw new CallFailure('cancelled', 'Not run, because its start could not be saved.');
        });
      },
    };
    const invoke = (): Promise<Outcome> => bound.invoke(call.args, scope);
    return run.settings.telemetry?.call({ id, tool: spec.name, args: call.args }, invoke) ?? invoke();
  }
}
