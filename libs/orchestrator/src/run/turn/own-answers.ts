import type { Part } from '../../plan/compile/reply-graph.js';
import { callOf, type CallRecord, elementsOf } from '../../types/call-record.js';
import { deepCopy } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { within } from '../../util/stop-signal.js';
import type { ActiveRun } from '../active-run.js';

/** The run's answer, if every call that the model made in this reply is `ok` and its tool gives one. */
export function answerOfTools(run: ActiveRun, parts: readonly Part[]): Promise<string | undefined> | undefined {
  const { toolset, output, maxWaitMs } = run.settings;
  const calls: CallRecord[] = [];
  for (const { requests, faults } of parts) {
    if (output || run.stop.cause || faults.length > 0) return undefined;
    for (const { id, toolName } of requests) {
      const call = callOf(run.calls, id);
      if (!toolset.find(toolName)?.answer || call.outcome?.status !== 'ok') return undefined;
      for (const one of call.forEach ? elementsOf(call) : [call]) calls.push(one);
    }
  }
  if (calls.length === 0 || !calls.every(hasRealResult)) return undefined;

  const answerOf = async ({ tool, outcome, args, validated = args }: CallRecord): Promise<unknown> =>
    toolset.find(tool)!.answer!(deepCopy(outcome!.result), deepCopy(validated));
  return within(Promise.all(calls.map(answerOf)), run.stop, maxWaitMs, "A tool's answer").then(
    (texts) => (texts.every((text) => typeof text === 'string' && text.trim()) ? texts.join('\n\n') : undefined),
    (error: unknown) => {
      if (!run.stop.cause) logFailure("A tool's answer failed, so the model gives one", error);
      return undefined;
    },
  );
}

const hasRealResult = ({ outcome }: CallRecord): boolean =>
  outcome?.status === 'ok' && outcome.result !== undefined && !outcome.fromFallback;
