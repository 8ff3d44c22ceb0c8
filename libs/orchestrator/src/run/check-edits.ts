import { CallInFlight } from '../call/call-in-flight.js';
import { type Edit, editOf } from '../call/edit-arguments.js';
import { outcomeOfError } from '../call/outcome.js';
import { runCall } from '../call/stages.js';
import { callOf } from '../core/call-record.js';
import { InputError, RefusalError } from '../core/errors.js';
import type { JsonObject } from '../core/json.js';
import type { CallError, Decision } from '../core/run.js';
import { within } from '../core/stop-signal.js';
import { newStep } from '../plan/step.js';
import { toCallError } from '../policies/classify-error.js';
import type { ActiveRun } from './active-run.js';
import type { Decided } from './facts.js';

/**
 * Takes each edited call through its validation, its guards and its preview, for the run's owner. `run` is a copy that
 * saves nothing. Gives the decisions with their edits, or throws why one of them cannot be taken.
 */
export async function withEditsChecked(run: ActiveRun, decisions: readonly AskedDecision[]): Promise<Decided[]> {
  const checked: Decided[] = [];
  for (const { args, ...decision } of decisions)
    checked.push(args ? { ...decision, edit: await checkedEdit(run, decision, args) } : decision);
  return checked;
}

/** A decision whose `args` have not been checked yet. */
export type AskedDecision = Decided & Pick<Decision, 'args'>;

async function checkedEdit(run: ActiveRun, decision: Decided, args: JsonObject): Promise<Edit | undefined> {
  const { id } = decision;
  const record = callOf(run.calls, id);
  const tool = run.settings.toolset.toolOf(record);
  const refuse = ({ code, message }: CallError): never => {
    const words = `Nothing was decided: the changed arguments of call ${id} are refused. ${message}`;
    throw code === 'forbidden' ? new RefusalError('not_allowed', words) : new InputError(words);
  };
  if (!tool) return refuse({ code: 'forbidden', message: `The run may no longer use ${record.tool}.` });
  const edit = await within(editOf(tool, record, args), run.stop, tool.policy.maxWaitMs, 'A validator').catch(
    (error: unknown) => refuse(toCallError(error)),
  );
  if (!edit) return undefined;

  run.record({ ...decision, edit });
  // The ledger judges it when it runs.
  const scope = run.scopeWith({ judge: () => ({ action: 'run' }), traceCall: undefined });
  const call = Object.assign(new CallInFlight(newStep({ id, toolName: record.tool, tool }), scope), {
    onlyToApproval: 'edit' as const,
  });
  const result = await runCall(call).catch((error: unknown) => outcomeOfError(call, error));
  return 'on' in result ? edit : refuse(result.error!);
}
