import { types } from 'node:util';
import { pinRecorded } from '../../call/arguments.js';
import type { CallInFlight, Result, Stage } from '../../call/call-in-flight.js';
import { outcomeOfError, wasInterrupted } from '../../call/outcome.js';
import { asRefusal, explainedFailure } from '../../call/refusals.js';
import { argumentsOf, callBeside } from '../../call/tool-functions.js';
import { isBusinessError } from '../../policies/classify-error.js';
import { validatedAsJson } from '../../schema/arguments/validated.js';
import { toJson } from '../../schema/results/to-json.js';
import type { Handler } from '../../tools/tool.js';
import type { ApprovalWait, Waiting } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { idOf } from '../../types/run.js';
import { isObject, type JsonObject, ownValue } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { within } from '../../util/stop-signal.js';
import { approvalCondition } from './condition.js';
import { refuseConverted } from './edit-arguments.js';

/** The answer for a call that was looked at ahead of its turn, and needs no approval. */
export const NOT_YET: Waiting = Object.freeze({ on: 'approval' });

/** Each list of approvals holds it. */
const MOST_PREVIEW_BYTES = 64 * 1024;

/** A tool without `approval` has this stage too if it writes, since the ledger may want to ask. */
export const askForApproval: Stage = ({ approval, spec, policy, waits }, next, handler) => {
  if (!approval && !waits && !EFFECTS[spec.effect].isWrite) return next;
  const { by, preview, expiresMs } = approval ?? {};
  const when = approval?.when && approvalCondition(approval.when, spec);

  /** `undefined` for a call that may go on. */
  const look = async (call: CallInFlight): Promise<Result | undefined> => {
    const { mayRepeat, stop, scope, resolved, record, onlyToApproval } = call;
    // A route's pipes run later. But nobody should approve a call that they will refuse, or not see their defaults.
    let args = await argumentsOf(call, handler);
    if (record.decision) {
      const pinned = handler.pipedArguments && pinRecorded(call, withoutLoaded(args, resolved.args));
      if (onlyToApproval === 'edit') refuseConverted(record.edited!.filter((name) => pinned && name in pinned));
      if (!onlyToApproval && !isUnwarned(call)) return undefined;
      if (pinned) args = { ...(args as object), ...pinned };
    } else {
      if (!mayRepeat && when && !(await within(when(args, call.context()), stop, policy.maxWaitMs, 'approval.when')))
        return onlyToApproval && NOT_YET;
      if (idOf(scope.caller.user) === undefined) {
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
      expiresAt: expiresMs && Date.now() + expiresMs,
    };
    return preview ? withPreview(waiting, call, args, handler) : waiting;
  };

  return (call) => {
    const { record, mayRepeat, onlyToApproval, doubt } = call;
    if (onlyToApproval === 'guards') return Promise.resolve(NOT_YET);
    if (doubt) return next(call);
    const needsLook = record.decision
      ? (handler.pipedArguments ?? isUnwarned(call))
      : !wasInterrupted(record) && (approval || mayRepeat);
    if (!needsLook && !onlyToApproval) return next(call);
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
    const value = await callBeside(approval!.preview!, args, call, handler, call.stop);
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
