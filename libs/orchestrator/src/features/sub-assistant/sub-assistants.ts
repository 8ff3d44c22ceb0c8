import { Inject, Injectable } from '@nestjs/common';
import type { CallInFlight, Result } from '../../call/call-in-flight.js';
import { outcomeOfValue, refused, skipped } from '../../call/outcome.js';
import { writesNote } from '../../prompt/summary.js';
import { ActiveRun } from '../../run/active-run.js';
import { RunFactory } from '../../run/run-factory.js';
import { advance } from '../../run/run-loop.js';
import { reasonFor, RunStop } from '../../run/run-stop.js';
import { Assistants } from '../../run/settings/assistants.js';
import { toMessages } from '../../run/settings/input.js';
import type { RunDefaults } from '../../run/settings/options.js';
import { saveOptions } from '../../run/settings/saved-options.js';
import { FACTS_VERSION, type Started } from '../../run/state/facts.js';
import { childFor } from '../../run/state/state.js';
import type { JsonSchema } from '../../schema/validator.js';
import type { ToolOptions } from '../../tools/options.js';
import { permits } from '../../tools/permissions.js';
import { ToolRegistry } from '../../tools/registry.js';
import { allCallsOf, type CallRecord, CHILD_MARK, withChildRuns } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure, RunError } from '../../types/errors.js';
import { isOpen, isParked } from '../../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../../types/tokens.js';
import { aName, anything, shape } from '../../util/check-options.js';
import { logFailure } from '../../util/log.js';
import { StopSignal } from '../../util/stop-signal.js';
import { listOf } from '../../util/text.js';
import { unresolvedIn } from '../workflow/outcome.js';
import { writesOf } from '../writes/ledger/unknown-writes.js';
import type { ChildRunner } from './tree.js';
/** An assistant that another can call as a tool, with a `task`. */
export interface SubAssistant extends Pick<ToolOptions, 'description' | 'group' | 'examples' | 'available'> {
  name: string;
  /** One of the module's `assistants`. */
  assistant: string;
}

export const aSubAssistant = shape(
  { name: aName, assistant: aName, description: anything, group: anything, examples: anything, available: anything },
  ['name', 'assistant'],
);

const MOST_DEPTH = 3;
const PARAMETERS: JsonSchema = {
  type: 'object',
  properties: {
    task: {
      type: 'string',
      pattern: '\\S',
      description: 'With all that it must know, since it does not see this conversation',
    },
  },
  required: ['task'],
  additionalProperties: false,
};

/** Makes a tool of each sub-assistant. Its run is a child, whose facts are kept among those of its root. */
@Injectable()
export class SubAssistants {
  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: RunDefaults & { subAssistants?: readonly SubAssistant[] },
    private readonly registry: ToolRegistry,
    private readonly assistants: Assistants,
    private readonly factory: RunFactory,
  ) {}

  /** Once the other tools are known, since a sub-assistant writes if any of its tools does. */
  register(): void {
    for (const [index, sub] of (this.options.subAssistants ?? []).entries()) {
      const { assistant, ...options } = sub;
      const origin = `subAssistants[${index}]`;
      this.assistants.requireKnown(assistant, `${origin}.assistant:`);
      const open: ChildRunner['open'] = (parent, call) => this.open(assistant, parent, call);
      const definition = {
        ...options,
        parameters: PARAMETERS,
        effect: this.mayWrite(assistant) ? 'write' : 'read',
      } as const;
      const declaration = this.registry.declare({ ...definition, handler: () => undefined }, origin);
      this.registry.add({ ...declaration, childRun: { open, run: (call) => runChild(call, open) } });
    }
  }

  /** An assistant that depends on its user may have any tool, and a server that is away may bring one. */
  private mayWrite(name: string, seen = new Set<string>()): boolean {
    const assistant = this.options.assistants![name];
    if (typeof assistant !== 'object' || this.registry.awaited.size > 0) return true;
    const isPermitted = permits(assistant) as (tool: { spec: object }) => boolean;
    const subs = this.options.subAssistants!.filter((spec) => isPermitted({ spec }) && !seen.has(spec.assistant));
    return (
      this.registry.all().some((tool) => isPermitted(tool) && EFFECTS[tool.spec.effect].isWrite) ||
      subs.some((sub) => this.mayWrite(sub.assistant, seen.add(name)))
    );
  }

  private async open(name: string, parent: ActiveRun, call: CallRecord): Promise<ActiveRun> {
    const { caller, settings: outer } = parent;
    const assistant = await this.assistants.resolve(
      name,
      caller.user,
      parent.stop.reason ? new StopSignal() : parent.stop,
    );
    const settings = this.factory.join(caller, assistant, {
      permissions: [],
      model: assistant.model ? undefined : outer.ownModel,
    });
    settings.injectionGuard ||= outer.injectionGuard;
    settings.private = [...(outer.private ?? []), ...(settings.private ?? [])];
    const child = new ActiveRun(childFor(parent.state, call.id)!, settings, new RunStop(), parent.audience, parent);
    child.spendWithin(parent);
    return child;
  }
}

async function runChild(call: CallInFlight, open: ChildRunner['open']): Promise<Result> {
  const { run: parent, record } = call;
  const { root } = parent;
  if (!record.child?.started) {
    if (record.id.split(CHILD_MARK).length > MOST_DEPTH)
      return refused(
        new CallFailure('too_many_calls', `Sub-assistants nest at most ${MOST_DEPTH} deep. Do the task yourself.`),
      );
    if (withChildRuns(root.calls).size > root.settings.limits.maxCalls)
      return refused(new CallFailure('too_many_calls', 'The run and its sub-assistants have made too many calls.'));
  }
  if (!record.child || isOpen(record.child)) await advanceChild(await open(parent, record), call);

  const { status, text, output, error, limit } = record.child!;
  if (isParked(status)) return { on: 'child' };
  // It was suspended, and the next process goes on with it.
  if (status === 'running') return skipped(parent.stop.reason ?? reasonFor('cancelled'));
  const writes = writesOf(record.child!);
  if (status === 'completed') {
    const left = unresolvedIn(withChildRuns(record.child!.calls)).flatMap(({ tool, reason }) =>
      reason === 'unknown' ? [] : tool,
    );
    const doubts = [
      writesNote(writes.filter((write) => write.status === 'unknown')),
      left.length > 0 ? `Left by a workflow that failed: ${listOf(new Set(left))}.` : '',
    ]
      .join(' ')
      .trim();
    call.attempts = 1;
    return outcomeOfValue(call, output ?? (doubts ? `${text}\n(${doubts})` : text));
  }
  // A provider's own message can name hosts and accounts.
  const why = `The sub-assistant did not finish (${error?.code ?? limit}). ${limit ? text : ''} ${writesNote(writes)}`;
  return {
    ...refused(new CallFailure(parent.stop.reason ? 'cancelled' : 'business_error', why.replace(/ +/g, ' ').trim())),
    attempts: 1,
  };
}

async function advanceChild(child: ActiveRun, call: CallInFlight): Promise<void> {
  const { run: parent, record, resolved } = call;
  if (child.state.started) {
    child.record({ type: 'resumed' });
    if (allCallsOf(child).some(({ token }) => token)) await child.openMailbox().read();
  } else {
    const input = toMessages(resolved.args.task);
    const { userId, tenant } = parent.state.started!;
    const options = saveOptions(child.runId, {}, child.settings);
    const started: Started = {
      type: 'started',
      version: FACTS_VERSION,
      input,
      userId,
      tenant,
      options,
      parent: parent.state.id,
    };
    void child.tell('onCreate', started, { input });
    parent.recordStart(call);
    child.record(started);
  }
  const threads = (parent.root.threads ??= new Map()).set(record.id, child);
  const ignoreStop = parent.stop.onStop(() =>
    parent.stop.failure ? child.stop.fail(parent.stop.failure) : child.stop.interrupt(parent.stop.cause!),
  );
  try {
    await advance(child);
  } catch (error) {
    // Its state says how it has ended.
    if (!(error instanceof RunError)) throw error;
    if (error.code.startsWith('model_')) logFailure(`The sub-assistant ${record.tool} failed`, error);
  } finally {
    ignoreStop();
    threads.delete(record.id);
  }
}
