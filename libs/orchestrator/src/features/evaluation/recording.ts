import type { CallInFlight, Stage } from '../../call/call-in-flight.js';
import { refused } from '../../call/outcome.js';
import { isBuiltIn } from '../../tools/search/built-ins.js';
import { CallFailure } from '../../types/errors.js';
import type { Outcome } from '../../types/run.js';
import { canonicalJson } from '../../util/canonical-json.js';
import { isSameJson, type JsonObject, pick } from '../../util/json.js';
import { masksOf } from '../privacy/run-masks.js';
import { type RecordedCall, withoutFreeText } from './to-case.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    /** Of an evaluation's root run: what stands in for its tools. */
    recording?: Recording;
  }
}

const NOT_RECORDED = new CallFailure('not_recorded', 'This call has no recorded result.');

const keyOf = (tool: string, args?: JsonObject): string => canonicalJson([tool, args ?? null]);

/** A case's recorded calls, as one trial uses them up. */
export class Recording {
  private readonly used = new Set<RecordedCall>();

  private readonly byTool: Map<string, RecordedCall[]>;
  private readonly byArgs: Map<string, RecordedCall[]>;

  constructor(
    recorded: readonly RecordedCall[],
    private readonly readsLive: boolean,
  ) {
    this.byTool = Map.groupBy(recorded, ({ tool }) => tool);
    this.byArgs = Map.groupBy(recorded, ({ tool, args }) => keyOf(tool, args));
  }

  /** `undefined` for a call that goes on through its stages. */
  outcomeFor({ tool, resolved, isWrite, run }: CallInFlight): Outcome | undefined {
    if (tool.workflow || isBuiltIn(tool.spec.name)) return undefined;
    const { name } = tool.spec;
    // A write in other words is the same write, and later calls may need the id that it gave.
    const inOtherWords = ({ args }: RecordedCall): boolean =>
      !!args && isSameJson(withoutFreeText(args, tool.content), withoutFreeText(resolved.args, tool.content));
    const all =
      this.byArgs.get(keyOf(name, resolved.args)) ??
      this.byArgs.get(keyOf(name)) ??
      ((isWrite && this.byTool.get(name)?.filter(inOtherWords)) || []);
    const found = all.find((one) => !this.used.has(one)) ?? all.at(-1);
    for (const value of found?.privateValues ?? []) masksOf(run)?.learn(value, '');
    if (found) return (this.used.add(found), outcomeOfRecorded(found));
    if (isWrite && !tool.claimsToRead) return { status: 'ok', result: { ok: true }, attempts: 1 };
    return tool.childRun || (this.readsLive && !isWrite && !tool.waits) ? undefined : refused(NOT_RECORDED);
  }
}

function outcomeOfRecorded({ result = null, error }: RecordedCall): Outcome {
  if (error === undefined) return { status: 'ok', result, attempts: 1 };
  if (typeof error === 'string')
    return { status: 'failed', error: { code: 'business_error', message: error }, attempts: 1 };
  return { status: error.status ?? 'failed', error: pick(error, ['code', 'message']), attempts: 1 };
}

/** In an evaluation, no call gets past this but a workflow, a sub-assistant or a live read. Each counts as approved. */
export const answerFromRecording: Stage = (_tool, next) => (call) => {
  const { recording } = call.run.root;
  if (!recording) return next(call);
  const outcome = recording.outcomeFor(call);
  if (!outcome) return ((call.record.decision = { approve: true }), next(call));
  call.scope.recordStart(call);
  return Promise.resolve(outcome);
};
