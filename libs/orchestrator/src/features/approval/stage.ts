import { types } from 'node:util';
import { pinRecorded } from '../../call/arguments.js';
import type { CallInFlight, Result, Stage } from '../../call/call-in-flight.js';
import { runHooks } from '../../call/enhancers.js';
import { outcomeOfError, PASSED, wasInterrupted } from '../../call/outcome.js';
import { asRefusal, explainedFailure } from '../../call/refusals.js';
import { argumentsOf, callToolFunction } from '../../call/tool-functions.js';
import { isBusinessError } from '../../policies/classify-error.js';
import { validatedAsJson } from '../../schema/arguments/validated.js';
import { toJson } from '../../schema/results/to-json.js';
import { actsOutside, type Handler } from '../../tools/tool.js';
import { CallFailure } from '../../types/errors.js';
import type { ApprovalWait } from '../../types/planned-call.js';
import { idOf, type Suspicion } from '../../types/run.js';
import { isObject, type JsonObject, ownValue } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { within } from '../../util/stop-signal.js';
import { approvalCondition } from './condition.js';
import { refuseConverted } from './edit-arguments.js';

declare module '../../call/call-in-flight.js' {
  interface CallInFlight {
    /** It goes only as far as its approval: to ask before its turn has come, or to check an approver's changes or its guards. */
    probe?: 'ahead' | 'edit' | 'guards';
    /** Why the injection guard wants a person to decide. */
    because?: Suspicion[];
  }
}

/** Each list of approvals holds it. */
const MOST_PREVIEW_BYTES = 64 * 1024;

/** Tells the guards' side of a call what it must know before the call is judged. */
export const prepareForApproval: Stage = ({ approval, isRequest }, next) => {
  if (!approval && !isRequest) return next;
  return (call) => {
    const { record, probe, unknownOutcome, mayRepeat, earlierTry } = call;
    const asks = approval && (earlierTry ?? (!approval.when && !record.decision));
    call.mayEndAtGuards = !!(probe ?? unknownOutcome ?? mayRepeat ?? call.because ?? asks);
    call.mustKeepArguments = !!approval;
    // The request that parked it was answered with 428, which idempotency middleware would replay for that key.
    if (isRequest && approval?.when && record.approval && record.key !== call.ownKey) call.ownKey += ':approved';
    return next(call);
  };
};

/** A workflow's `approval.when` and `preview` need the context that a hook sets, as a tool's do. */
export const hooksAroundApproval: Stage = (tool, next, handler) =>
  tool.approval ? runHooks(tool, next, handler) : next;

/** A tool without `approval` has this stage too if the ledger or the injection guard may want to ask. */
export const askForApproval: Stage = (tool, next, handler) => {
  const { approval, spec, policy, waits } = tool;
  if (!approval && !waits && !actsOutside(tool)) return next;
  const { by, preview, expiresMs } = approval ?? {};
  const when = approval?.when && approvalCondition(approval.when, spec);

  /** `undefined` for a call that may go on. */
  const look = async (call: CallInFlight): Promise<Result | undefined> => {
    const { mayRepeat, because, stop, caller, resolved, record, probe } = call;
    // A route's pipes run later. But nobody should approve a call that they will refuse, or not see their defaults.
    let args = await argumentsOf(call, handler);
    if (record.decision) {
      const pinned = handler.pipedArguments && pinRecorded(call, withoutLoaded(args, resolved.args));
      if (probe === 'edit') refuseConverted(record.edited!.filter((name) => pinned && name in pinned));
      if (!probe && !isUnwarned(call)) return undefined;
      if (pinned) args = { ...(args as object), ...pinned };
    } else {
      if (
        !mayRepeat &&
        !because &&
        when &&
        !(await within(when(args, call.context()), stop, policy.maxWaitMs, 'approval.when'))
      )
        return probe && PASSED;
      if (idOf(caller.user) === undefined) {
        throw new CallFailure(
          'forbidden',
          'This call needs approval, and only a run whose user has an id can ask for it.',
        );
      }
      if (handler.pipedArguments)
        resolved.validated = validatedAsJson(withoutLoaded(args, resolved.args), resolved.args);
    }
    const waiting: ApprovalWait = {
      on: 'approval',
      needsOther: by && true,
      mayRepeat: mayRepeat && true,
      because,
      expiresAt: expiresMs && Date.now() + expiresMs,
    };
    call.kept = { repeats: (call.earlierTry ?? mayRepeat)?.key, isAhead: probe === 'ahead' || undefined };
    return preview ? withPreview(waiting, call, args, handler) : waiting;
  };

  return (call) => {
    const { record, mayRepeat, probe, unknownOutcome } = call;
    if (probe === 'guards') return Promise.resolve(PASSED);
    if (unknownOutcome) return next(call);
    const needsLook = record.decision
      ? (handler.pipedArguments ?? isUnwarned(call))
      : !wasInterrupted(record) && (approval ?? mayRepeat ?? call.because);
    if (!needsLook && probe !== 'edit') return probe ? Promise.resolve(PASSED) : next(call);
    return look(call).then(
      (result) => result ?? next(call),
      async (error: unknown) => outcomeOfError(call, await explainedFailure(call, error, handler)),
    );
  };
};

/** An approver's changes have made it the same as an `unknown` write, so they are asked again. */
const isUnwarned = ({ mayRepeat, record }: CallInFlight): boolean => !!mayRepeat && !record.approval?.mayRepeat;

/** A preview that says no spares the approver the question. One that is only broken must not keep them from deciding. */
async function withPreview(
  waiting: ApprovalWait,
  call: CallInFlight,
  args: unknown,
  handler: Handler,
): Promise<Result> {
  const { approval, spec } = call.tool;
  try {
    const value = await callToolFunction(approval!.preview!, args, call, handler, call.stop);
    return value === undefined ? waiting : { ...waiting, preview: toJson(value, MOST_PREVIEW_BYTES) };
  } catch (error) {
    if (call.stop.reason) throw error;
    const refusal = await asRefusal(call, error, handler);
    if (isBusinessError(refusal)) return { ...outcomeOfError(call, refusal), refusedByPreview: true };
    logFailure(`approval.preview of ${spec.name} failed, so its approval has none`, error);
    return waiting;
  }
}

/** A pipe may turn an id into a whole record, which the run's owner must not be shown. */
function withoutLoaded(piped: unknown, sent: JsonObject): Record<string, unknown> {
  const holdsRecord = (value: unknown): boolean => [value].flat().some((item) => isObject(item) && !types.isDate(item));
  const entries = Object.entries(piped as object).map(([name, value]) => {
    const own = ownValue(sent, name);
    return [name, holdsRecord(value) && !holdsRecord(own) ? own : value];
  });
  return Object.fromEntries(entries);
}
