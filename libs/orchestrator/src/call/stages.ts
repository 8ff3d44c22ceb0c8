import { askForApproval } from '../features/approval/stage.js';
import { takeTwinClaim } from '../features/retries/twins/take-claim.js';
import { waitForResult } from '../features/waiting/stage.js';
import { consultLedger, takeFingerprint, takeOverEarlierTry } from '../features/writes/ledger/consult.js';
import { reconcileWrite } from '../features/writes/reconcile.js';
import { withBreaker } from '../policies/breaker.js';
import { withConcurrency } from '../policies/concurrency.js';
import { withFallback } from '../policies/fallback.js';
import { withRateLimit, withSharedRateLimit } from '../policies/rate-limit.js';
import { withRetry } from '../policies/retry.js';
import type { Tool } from '../tools/tool.js';
import type { Outcome } from '../types/run.js';
import { isPlainObject } from '../util/json.js';
import { pauseIfDue } from '../util/pace.js';
import { resolveArguments, takeTurnsIfLarge, validate } from './arguments.js';
import type { AttemptStage, CallInFlight, Pipeline, Result, Stage } from './call-in-flight.js';
import { giveOwnContext, hooksAroundApproval, runGuards, runHooks } from './enhancers.js';
import { enterMethod, journalAttempt } from './method.js';
import { outcomeOfValue, outcomeOfWrapperError } from './outcome.js';
import { recogniseRefusals } from './refusals.js';

/**
 * A call's life, from the outside in. A stage gives an outcome or a reason to wait, or passes the call on.
 * The list is composed once for each tool, and most stages leave themselves out of a tool that does not use them.
 */
const STAGES: Stage[] = [
  runHooks('traceCall'),
  resolveArguments, // fills in references, and repairs types
  takeFingerprint,
  takeTurnsIfLarge,
  giveOwnContext,
  validate,
  consultLedger, // answers or refuses a repeat, and notes a write that was `unknown` before
  runHooks('aroundCall'),
  runGuards,
  takeTwinClaim, // stops a request that another, equal one has got ahead of
  askForApproval,
  reconcileWrite, // asks the tool about a write that would be `unknown`
  waitForResult, // of a deferred or a client tool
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
  journalAttempt, // saves a write's start before it begins, and notes how each attempt ends
  recogniseRefusals, // by `mapError` and exception filters
  // Here `enterMethod` calls the method, through its interceptors and pipes, under its timeout.
];

/** A workflow's call only gets as far as its steps, which are calls of their own. */
const WORKFLOW_STAGES: Stage[] = [
  resolveArguments,
  takeFingerprint,
  validate,
  consultLedger,
  hooksAroundApproval,
  takeTwinClaim,
  askForApproval,
  takeOverEarlierTry,
];

/** What those give for a workflow's call that may go on. */
export const ADMITTED: Outcome = Object.freeze({ status: 'ok', attempts: 0 });

const pipelines = new WeakMap<Tool, Pipeline>();

/** Takes a call through its tool's stages. Whatever goes wrong becomes its outcome. */
export function runCall(call: CallInFlight): Promise<Result> {
  if (!pipelines.has(call.tool)) pipelines.set(call.tool, compose(call.tool));
  return pipelines.get(call.tool)!(call);
}

function compose(tool: Tool): Pipeline {
  const handler = tool.handler();
  if (tool.workflow)
    return WORKFLOW_STAGES.reduceRight<Pipeline>(
      (next, stage) => stage(tool, next, handler),
      async () => ADMITTED,
    );
  const attempt = ATTEMPT_STAGES.reduceRight((next, stage) => stage(tool, next, handler), enterMethod(tool, handler));
  const conclude: Pipeline = (call) =>
    attempt(call).then(
      (value) => {
        const outcome = (): Outcome => outcomeOfValue(call, value);
        // Only for a long result: one that holds a rejected promise must be looked at before the event loop turns.
        return (looksLong(value) && pauseIfDue()?.then(outcome)) || outcome();
      },
      (error: unknown) => outcomeOfWrapperError(call, error),
    );
  return STAGES.reduceRight((next, stage) => {
    const staged = stage(tool, next, handler);
    return staged === next ? next : paced(staged);
  }, paced(conclude));
}

function looksLong(value: unknown, levels = 2): boolean {
  if (typeof value === 'string') return value.length > 100_000;
  if (Array.isArray(value)) return value.length > 200;
  return levels > 0 && isPlainObject(value) && Object.values(value).some((field) => looksLong(field, levels - 1));
}

/** With large arguments each stage takes a while, so the event loop gets its turn between them. */
function paced(stage: Pipeline): Pipeline {
  return (call) => (call.isLarge && pauseIfDue()?.then(() => stage(call))) || stage(call);
}
