import type { Result } from '../../call/call-in-flight.js';
import { newStep } from '../../plan/step.js';
import { toCallError } from '../../policies/classify-error.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { Decided } from '../../run/state/facts.js';
import type { Tool } from '../../tools/tool.js';
import { callOf } from '../../types/call-record.js';
import { InputError, RefusalError } from '../../types/errors.js';
import type { CallError, Decision } from '../../types/run.js';
import type { JsonObject } from '../../util/json.js';
import { within } from '../../util/stop-signal.js';
import { openRunOf } from '../sub-assistant/tree.js';
import { probeCall } from './ask-ahead.js';
import { type Edit, editOf } from './edit-arguments.js';

/**
 * Takes each approved call through its guards, and an edited one through its validation and its preview too, for the run's
 * owner. `root` is a copy that saves nothing. Gives the decisions with their edits, or throws why one cannot be taken.
 */
export async function checkedDecisions(root: ActiveRun, decisions: readonly AskedDecision[]): Promise<Decided[]> {
  const checked: Decided[] = [];
  for (const { args, ...decision } of decisions) {
    const run = await openRunOf(root, decision.id);
    const edit = args && (await checkedEdit(run, decision, args));
    if (decision.approve && !edit) await checkGuards(run, decision);
    checked.push(args ? { ...decision, edit } : decision);
  }
  return checked;
}

/** A decision whose `args` have not been checked yet. */
export type AskedDecision = Decided & Pick<Decision, 'args'>;

export function mayRefuseWithoutRequest(tool: Tool): boolean {
  const { guard, signsIn } = tool.handler();
  return !!guard && !signsIn;
}

/** An approval counts once, so it must not be spent on a call that its guards will refuse for want of a request. */
async function checkGuards(run: ActiveRun, { id }: Decided): Promise<void> {
  const tool = run.settings.toolset.toolOf(callOf(run.calls, id));
  // The call of an owner who is gone can never run.
  if (!tool || !mayRefuseWithoutRequest(tool) || run.caller.identity === 'gone') return;
  const result = await tried(run, id, tool, 'guards');
  if ('on' in result || result.error?.code !== 'forbidden') return;
  throw new RefusalError(
    'not_allowed',
    `Nothing was decided: call ${id} is refused. If its owner has lost the right to it, deny it. If a guard needs their request, give ` +
      `OrchestratorModule a "signIn" option, or list a guard that only signs users in under "signInGuards". ${result.error.message}`,
  );
}

async function tried(run: ActiveRun, id: string, tool: Tool, probe: 'edit' | 'guards'): Promise<Result> {
  return (await probeCall(run, newStep({ id, toolName: callOf(run.calls, id).tool, tool }), probe)).result;
}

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
  const result = await tried(run, id, tool, 'edit');
  return 'on' in result || !result.error ? edit : refuse(result.error);
}
