import { inspect } from 'node:util';
import { FalseCondition } from '../plan/evaluate/conditions.js';
import type { Step } from '../plan/step.js';
import { publicMessageOf } from '../policies/classify-error.js';
import type { CallTrace } from '../types/call-trace.js';
import type { Outcome } from '../types/run.js';
import { withoutToken } from '../types/settle-token.js';
import { withoutUndefined } from '../util/json.js';
import { cut, messageOf, orUndefined } from '../util/text.js';
import type { CallInFlight } from './call-in-flight.js';

const MOST_CAUSE_CHARS = 1_000;
const MOST_CAUSES = 3;

/** `undefined` if the outcome says it all. */
export function traceOf({ skip }: Step, { error }: Outcome, call?: CallInFlight): CallTrace | undefined {
  if (skip instanceof FalseCondition && error?.code === 'condition_false') return { falseCondition: inWords(skip) };
  const failure = error && (call?.fellBackFrom ?? call?.lastFailure);
  const cause = failure && publicMessageOf(failure.error) === undefined ? causeOf(failure.error) : undefined;
  const retries = call?.retries?.map(({ error: reason, ...times }) => ({ ...times, cause: causeOf(reason) }));
  return cause || retries ? withoutToken(withoutUndefined({ cause, retries }), call!.token) : undefined;
}

/** `fetch` says only "fetch failed", and has the reason in its `cause`. */
function causeOf(error: unknown): string {
  const words: string[] = [];
  for (let one = error; one !== undefined && words.length < MOST_CAUSES; one = orUndefined(() => (one as Error).cause))
    words.push(publicMessageOf(one) ?? (one instanceof Error ? `${one.name}: ${messageOf(one)}` : messageOf(one)));
  return cut(words.join('\nCaused by '), MOST_CAUSE_CHARS);
}

function inWords({ op, left, right }: FalseCondition): string {
  // An operand may be a list of thousands, for each element of a `forEach`.
  const bounds = { depth: 1, maxArrayLength: 5, maxStringLength: 100, breakLength: Infinity };
  const show = (value: any): string =>
    cut(inspect(value?.toJSON instanceof Function ? value.toJSON() : value, bounds), 300);
  return op.endsWith('empty') ? `${show(left)} ${op}` : `${show(left)} ${op} ${show(right)}`;
}
