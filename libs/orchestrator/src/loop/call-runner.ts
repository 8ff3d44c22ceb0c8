import { CallFailure } from '../core/errors.js';
import type { ResolvedCall } from '../core/events.js';
import type { JsonObject } from '../core/json.js';
import { invalidArguments } from '../core/problems.js';
import type { Outcome } from '../core/run.js';
import { finishedCalls } from '../core/run-state.js';
import type { CallScope } from '../core/tool.js';
import { CONDITION_FALSE, expand } from '../graph/expand.js';
import { findBlocker, joinedOutcome, lentArguments, resolve, usesFallback } from '../graph/inputs.js';
import type { LinkedTool } from '../graph/link.js';
import { repair } from '../graph/repair.js';
import { fingerprintOf, Repeats } from '../graph/repeats.js';
import type { Step } from '../graph/step.js';
import type { CallHost } from './active-run.js';
import { logFailure } from './log.js';
import { recordExpansion } from './record-steps.js';

interface Settled extends ResolvedCall {
  outcome: Outcome;
}

function notRun(status: 'failed' | 'skipped', failure: CallFailure, args: JsonObject): Settled {
  // Refused arguments may still hold the stand-ins for long numbers and composed text.
  return { args: JSON.parse(JSON.stringify(args)), outcome: { status, error: failure.toJSON(), attempts: 0 } };
}

/** Takes each step of one turn from its dependencies' outcomes to its own. */
export class CallRunner {
  private repeats?: Repeats;

  constructor(
    private readonly run: CallHost,
    private readonly turn: number,
  ) {}

  /** Records exactly one outcome for the step, whatever goes wrong, or gives the steps that replace it. */
  async settle(step: Step): Promise<Step[] | void> {
    if (step.joins)
      return this.run.record({ type: 'joined', id: step.id, outcome: joinedOutcome(step, this.run.state) });
    const settled = await this.outcomeOf(step).catch((error: unknown) => {
      if (error instanceof CallFailure) return notRun('failed', error, step.template.args);
      logFailure(`Call ${step.id} of run ${this.run.state.id} failed`, error);
      return notRun('failed', new CallFailure('internal', 'The call failed unexpectedly.'), {});
    });
    if (Array.isArray(settled)) return settled;
    this.run.record({ type: 'call_settled', id: step.id, tool: step.toolName, ...settled });
  }

  private async outcomeOf(step: Step): Promise<Settled | Step[]> {
    const { state, stop, settings } = this.run;
    const { tool, faults } = step;
    if (!tool || faults.length > 0) {
      throw new CallFailure(faults[0]!.code, [...new Set(faults.slice(0, 20).map(({ message }) => message))].join(' '));
    }
    const blocker = stop.reason ?? findBlocker(step, state);
    if (blocker) return notRun('skipped', blocker, step.template.args);
    if (settings.catalog.find(step.toolName)?.bound !== tool.bound) {
      throw new CallFailure('unknown_tool', `${step.toolName} was removed before this call could start.`);
    }

    if (step.control) {
      const expansion = expand(step, step.control, state, settings.limits);
      if (!expansion) return notRun('skipped', CONDITION_FALSE, step.template.args);
      recordExpansion(this.run, this.turn, expansion);
      return [...expansion.calls, expansion.rest];
    }

    const filled = resolve(step.template, state, settings.limits.maxValueBytes);
    const { args, problems } = repair(filled, tool.spec.parameters, tool.offered);
    if (problems.length > 0) return notRun('failed', invalidArguments(problems), args);

    const call: ResolvedCall = { args, lent: lentArguments(step, tool, state) };
    const outcome = await (tool.spec.effect === 'read' ? this.invoke(step, tool, call) : this.write(step, tool, call));
    return {
      ...call,
      outcome: outcome.status === 'ok' && usesFallback(step, state) ? { ...outcome, fromFallback: true } : outcome,
    };
  }

  /** A write first looks at what earlier turns did with the same call. */
  private write(step: Step, tool: LinkedTool, call: ResolvedCall): Outcome | Promise<Outcome> {
    const repeats = (this.repeats ??= new Repeats(this.run.state.calls.values(), this.turn));
    const fingerprint = (call.fingerprint = fingerprintOf(tool, call.args, call.lent));
    const isIdempotent = tool.spec.effect === 'idempotent-write';

    const doubted = repeats.doubtAbout(fingerprint, isIdempotent);
    if (doubted && isIdempotent) return this.invoke(step, tool, call, doubted.key);
    if (doubted) {
      const message = 'Not run: the same call may already have taken effect. Check with a read, or tell the user.';
      return { status: 'failed', error: { code: 'repeat_refused', message }, attempts: 0 };
    }
    const done = repeats.takeDone(fingerprint);
    if (!done?.outcome) return this.invoke(step, tool, call);
    return { ...done.outcome, attempts: 0, repeatOf: done.outcome.repeatOf ?? done.id };
  }

  private invoke({ id, toolName }: Step, tool: LinkedTool, call: ResolvedCall, earlierKey?: string): Promise<Outcome> {
    const { run } = this;
    const key = earlierKey ?? `${run.state.id}:${id}`;
    const scope: CallScope = {
      runId: run.state.id,
      callId: id,
      idempotencyKey: key,
      caller: run.settings.caller,
      stop: run.stop,
      inDoubt: earlierKey !== undefined,
      maxValueBytes: run.settings.limits.maxValueBytes,
      finishedCalls: () => finishedCalls(run.state),
      notify: (notice) => run.notify(notice),
      begin: () => run.record({ type: 'call_started', id, tool: toolName, key, ...call }),
    };
    return tool.bound.invoke(call.args, scope);
  }
}
