// A call's whole life, from the outside in. Each stage ends the call, or passes it on to the next.
import { endIfDenied } from '../features/approval/denial.js';
import { askForApproval, hooksAroundApproval, prepareForApproval } from '../features/approval/stage.js';
import { takeEarlyRead } from '../features/early-start/feature.js';
import { answerFromRecording } from '../features/evaluation/recording.js';
import { guardAgainstInjection } from '../features/injection-guard/feature.js';
import { takeTwinClaim } from '../features/retries/twins/take-claim.js';
import { holdBackIfSteered, skipIfSteered } from '../features/steering/feature.js';
import { reenterChild } from '../features/sub-assistant/feature.js';
import { refuseRepeatInTree } from '../features/sub-assistant/repeats.js';
import { awaitSettlement } from '../features/waiting/deferred.js';
import { holdWhileWaiting } from '../features/waiting/feature.js';
import { WAITING_STAGES } from '../features/waiting/kinds.js';
import { runWorkflow } from '../features/workflow/stage.js';
import { recoverWrite } from '../features/writes/feature.js';
import { consultLedger, takeOverEarlierTry } from '../features/writes/ledger/consult.js';
import { reconcileWrite } from '../features/writes/reconcile.js';
import { withBreaker } from '../policies/breaker.js';
import { withConcurrency } from '../policies/concurrency.js';
import { withFallback } from '../policies/fallback.js';
import { withRateLimit, withSharedRateLimit } from '../policies/rate-limit.js';
import { withRetry } from '../policies/retry.js';
import type { Tool } from '../tools/tool.js';
import { isPlainObject } from '../util/json.js';
import { pauseIfDue } from '../util/pace.js';
import { refuseIfInvalid, resolveArguments, takeTurnsIfLarge, validate } from './arguments.js';
import type {
  AttemptStage,
  CallInFlight,
  Pipeline,
  RecoveryPipeline,
  RecoveryStage,
  Result,
  Stage,
  StepPipeline,
  StepStage,
} from './call-in-flight.js';
import { giveOwnContext, runGuards, runHooks, trace } from './enhancers.js';
import { expandControl, sumUpGroup } from './groups.js';
import { enterMethod, journalAttempt } from './method.js';
import { outcomeOfValue, outcomeOfWrapperError, PASSED } from './outcome.js';
import { endTry, recordResult, refuseIfBlocked } from './record.js';
import { recogniseRefusals } from './refusals.js';

/** For a step whose dependencies have all ended. These stages may replace it by other steps, or leave it for later. */
const STEP_STAGES: StepStage[] = [
  sumUpGroup, // ends a `forEach` or a workflow whose calls have all ended
  holdWhileWaiting,
  runWorkflow, // replaces a workflow's call by its steps, once it has passed `WORKFLOW_STAGES`
  expandControl, // works out a `when` or a `forEach`
  // Here `recordResult` records the outcome that comes from further in, or parks the call.
];

/** For a step that is one call, which may have begun in another process. */
const RECOVERY_STAGES: RecoveryStage[] = [
  endIfDenied,
  recoverWrite, // makes a write `unknown` if its process ended while it ran
  awaitSettlement, // of a deferred call that has handed its token on
  endTry, // makes an outcome of any error, and records nothing for a call that another process will take up
  takeEarlyRead,
  reenterChild, // also after a stop, so that a child run can end in order
  refuseIfBlocked, // by a fault, a failed dependency or a stop
];

/** For a call that can run. The list is composed once for each tool, and most stages leave themselves out of a tool that does not use them. */
const STAGES: Stage[] = [
  trace,
  skipIfSteered, // if the owner has added a message that the model has not seen
  resolveArguments, // fills in references, and repairs types
  takeTurnsIfLarge,
  giveOwnContext,
  validate,
  consultLedger, // answers or refuses a repeat, and notes a write that was `unknown` before
  refuseRepeatInTree, // of a write that a parent or a child run has made
  refuseIfInvalid,
  answerFromRecording, // in an evaluation
  guardAgainstInjection, // notes why a person must decide, if an outsider may have chosen the call
  prepareForApproval,
  runHooks,
  runGuards,
  takeTwinClaim, // stops a request that another, equal one has got ahead of
  askForApproval,
  reconcileWrite, // asks the tool about a write that would be `unknown`
  ...WAITING_STAGES, // of a tool whose result comes from outside
  // Here `outcomeOfValue` and `outcomeOfError` decide the status, from what happened further in.
];

/** The rest of the way to the method. These give its value, or throw. */
const ATTEMPT_STAGES: AttemptStage[] = [
  withFallback,
  withRetry,
  withBreaker,
  withRateLimit,
  withConcurrency,
  withSharedRateLimit, // last of the waits: a slot in a period that has passed would not count
  holdBackIfSteered, // again, since a message may have come during those waits
  journalAttempt, // saves a write's start before it begins, and notes how each attempt ends
  recogniseRefusals, // by `mapError` and exception filters
  // Here `enterMethod` calls the method, through its interceptors and pipes, under its timeout.
];

/** In the place of the last two lists, for a workflow's call. It has no method, and its steps are calls of their own. */
const WORKFLOW_STAGES: Stage[] = [
  skipIfSteered,
  resolveArguments,
  validate,
  consultLedger,
  refuseRepeatInTree,
  refuseIfInvalid,
  answerFromRecording,
  guardAgainstInjection,
  hooksAroundApproval,
  takeTwinClaim,
  askForApproval,
  takeOverEarlierTry,
  skipIfSteered,
];

/** The same for a sub-assistant's call, which ends in its child run. */
const CHILD_STAGES: Stage[] = [trace, skipIfSteered, resolveArguments, validate, refuseIfInvalid, answerFromRecording];

const pipelines = new WeakMap<Tool, Pipeline>();

/** Takes a call through its tool's stages alone. Its outcome is not recorded. */
export function runCall(call: CallInFlight): Promise<Result> {
  if (!pipelines.has(call.tool)) pipelines.set(call.tool, compose(call.tool));
  return pipelines.get(call.tool)!(call);
}

/** Takes a step through all the stages. It gives the steps that replace it, if there are any. */
export const runStep: StepPipeline = STEP_STAGES.reduceRight(
  (next, stage) => stage(next),
  recordResult(RECOVERY_STAGES.reduceRight<RecoveryPipeline>((next, stage) => stage(next), runCall)),
);

function compose(tool: Tool): Pipeline {
  const handler = tool.handler();
  const around = (next: Pipeline, stage: Stage): Pipeline => {
    const staged = stage(tool, next, handler);
    return staged === next ? next : paced(staged);
  };
  if (tool.childRun) return CHILD_STAGES.reduceRight(around, tool.childRun.run);
  if (tool.workflow) return WORKFLOW_STAGES.reduceRight(around, async () => PASSED);
  const attempt = ATTEMPT_STAGES.reduceRight((next, stage) => stage(tool, next, handler), enterMethod(tool, handler));
  const conclude: Pipeline = (call) =>
    attempt(call).then(
      (value) => pauseIfLong(value)?.then(() => outcomeOfValue(call, value)) ?? outcomeOfValue(call, value),
      (error: unknown) => outcomeOfWrapperError(call, error),
    );
  return STAGES.reduceRight(around, paced(conclude));
}

/** A short result is not held up, since a rejected promise in it must be looked at before the event loop turns. */
const pauseIfLong = (value: unknown): Promise<void> | undefined => (looksLong(value) ? pauseIfDue() : undefined);

function looksLong(value: unknown, levels = 2): boolean {
  if (typeof value === 'string') return value.length > 100_000;
  if (Array.isArray(value)) return value.length > 200;
  return levels > 0 && isPlainObject(value) && Object.values(value).some((field) => looksLong(field, levels - 1));
}

/** With large arguments each stage takes a while, so the event loop gets its turn between them. */
function paced(stage: Pipeline): Pipeline {
  return (call) => (call.hasLargeArguments && pauseIfDue()?.then(() => stage(call))) || stage(call);
}
