import type { ActiveRun } from '../../run/active-run.js';
import { allCallsOf, type CallRecord } from '../../types/call-record.js';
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
  const { toolset } = run.settings;
  // A sub-assistant that was answered from the recording stands for the writes that it would have made.
  const isWrite = ({ tool, key, child, claimsToRead }: CallRecord): boolean => {
    const { spec, childRun } = toolset.findAny(tool) ?? {};
    return !!spec && EFFECTS[spec.effect].isWrite && (childRun ? !child : !!key && !claimsToRead);
  };
  const made = allCallsOf(run).filter((call) => isWrite(call) && /^(?:ok|unknown)$/.test(call.outcome?.status ?? ''));
  const pairs = pairedUp(
    expected,
    made,
    (write, call) => write.tool === call.tool && isSubset(write.args ?? {}, { ...call.lent, ...call.args }),
  );
  const paired = new Set(pairs.values());
  const inWords = ({ tool, args = {} }: { tool: string; args?: JsonObject }): string =>
    `${tool} ${cut(JSON.stringify(args), 200)}`;
  const faults = [
    ...(run.state.limit ? [`It reached ${run.state.limit}.`] : []),
    ...expected.flatMap(({ tool }) => (toolset.findAny(tool) ? [] : `There is no tool ${quote(tool)}.`)),
    ...expected.flatMap((write, at) => (paired.has(at) ? [] : `It did not make ${inWords(write)}.`)),
    ...made.filter((call) => !pairs.has(call)).map((call) => `It made ${inWords(call)}, which is not expected.`),
    ...[answerIncludes]
      .flat()
      .flatMap((text) => (run.state.text.includes(text) ? [] : `Its answer lacks ${quote(text)}.`)),
  ];
  if (faults.length === 0) return undefined;
  const notes = allCallsOf(run).flatMap((call) => {
    const { code = '', message } = call.outcome?.error ?? {};
    return /^(?:not_recorded|invalid_arguments)$/.test(code) ? `${inWords(call)} failed: ${cut(message!, 200)}` : [];
  });
  return [...faults.slice(0, 5), ...notes.slice(0, 2)].join(' ');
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
