import type { ActiveRun } from '../../run/active-run.js';
import { allCallsOf } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { isObject, type Json, type JsonObject, ownValue } from '../../util/json.js';
import { cut, quote } from '../../util/text.js';
import type { EvalCase } from './to-case.js';
/** Why a trial has not passed, if it has not. */
export function faultOfTrial(
  run: ActiveRun,
  { writes = [], answerIncludes = [] }: EvalCase['expect'],
): string | undefined {
  // A run does not say whether a call that waited for approval was a write, or whether an untrusted server's was a read.
  const expected = writes.filter(({ tool }) => {
    const known = run.settings.toolset.findAny(tool);
    return !known || (EFFECTS[known.spec.effect].isWrite && !known.claimsToRead && !known.workflow);
  });
  const made = allCallsOf(run).filter(
    (call) =>
      EFFECTS[call.effect].isWrite &&
      !call.claimsToRead &&
      call.key &&
      /^(?:ok|unknown)$/.test(call.outcome?.status ?? ''),
  );
  const pairs = pairedUp(
    expected,
    made,
    (write, call) => write.tool === call.tool && isSubset(write.args ?? {}, { ...call.lent, ...call.args }),
  );
  const paired = new Set(pairs.values());
  const inWords = ({ tool, args = {} }: { tool: string; args?: JsonObject }): string =>
    `${tool} ${cut(JSON.stringify(args), 200)}`;
  const faults = [
    ...expected.flatMap((write, at) => (paired.has(at) ? [] : `It did not make ${inWords(write)}.`)),
    ...made.filter((call) => !pairs.has(call)).map((call) => `It made ${inWords(call)}, which is not expected.`),
    ...[answerIncludes]
      .flat()
      .flatMap((text) => (run.state.text.includes(text) ? [] : `Its answer lacks ${quote(text)}.`)),
  ];
  if (faults.length === 0) return undefined;
  const unrecorded = allCallsOf(run).find(({ outcome }) => outcome?.error?.code === 'not_recorded');
  const notes = [
    unrecorded && `Nothing is recorded for ${inWords(unrecorded)}.`,
    run.state.limit && `It reached ${run.state.limit}.`,
  ];
  return [...faults.slice(0, 5), ...notes].filter(Boolean).join(' ');
}

function isSubset(part: Json, whole: Json | undefined): boolean {
  if (Array.isArray(part))
    return Array.isArray(whole) && part.length === whole.length && part.every((item, at) => isSubset(item, whole[at]));
  if (!isObject(part)) return part === whole;
  return isObject(whole) && Object.keys(part).every((name) => isSubset(part[name]!, ownValue(whole, name)));
}

/** As many pairs as there can be, each with its place in `wanted`. A loose wish must not take the only match of a strict one. */
function pairedUp<Wanted, Made>(
  wanted: readonly Wanted[],
  made: readonly Made[],
  fits: (wish: Wanted, one: Made) => boolean,
): Map<Made, number> {
  const pairs = new Map<Made, number>();
  const place = (at: number, tried: Set<Made>): boolean => {
    const fitting = made.filter((one) => !tried.has(one) && fits(wanted[at]!, one));
    const free =
      fitting.find((one) => !pairs.has(one)) ?? fitting.find((one) => place(pairs.get(one)!, tried.add(one)));
    if (free) pairs.set(free, at);
    return !!free;
  };
  for (const at of wanted.keys()) place(at, new Set());
  return pairs;
}
