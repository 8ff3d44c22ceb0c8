import { NEW_MESSAGE_INSTEAD } from '../features/waiting/for-result.js';
import { outcomeSoFar } from '../features/waiting/waiting-calls.js';
import { shownBy } from '../features/workflow/outcome.js';
import type { CallRequest } from '../plan/compile/compile.js';
import type { Part } from '../plan/compile/reply-graph.js';
import { HiddenValues } from '../plan/evaluate/hidden-values.js';
import { pickFields } from '../plan/evaluate/show.js';
import { notesOnNothing } from '../plan/evaluate/what-references-give.js';
import type { IsPrivate } from '../schema/path/probes.js';
import {
  callOf,
  type CallRecord,
  type CallRecords,
  elementsOf,
  gaveResult,
  isConditionFalse,
  isPartial,
  leavesOf,
} from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { textOf, type ToolMessage } from '../types/messages.js';
import { type Json, type JsonObject, ownValue, withoutUndefined } from '../util/json.js';
import { bytesOf } from '../util/sizes.js';
import { cut, listOf } from '../util/text.js';
import { type Answer, fitToPrompt } from './by-reference.js';
import { startOf } from './excerpt.js';

const FALLBACK = 'The tool is unavailable, so this is a fallback value and not real data.';
const FROM_FALLBACK = 'This call ran on a fallback value, not on real data.';
const UNKNOWN = 'It may or may not have taken effect. Do not send it again: check with a read, or tell the user.';
const UNKNOWN_BUT_SAFE = 'It may or may not have taken effect. It is safe to send the same call again.';
const PARTIAL = 'Part of it may have taken effect. Do not send it again unchanged.';
const REPEAT = 'Nothing ran: this call was already done, and this is its result.';
const AGAIN = 'Only if the user wants it done once more, send it as a step of run_plan with "again": true.';
const RESULT_LOST = 'The call took effect, but its result is not available. Do not repeat it.';
const RESULT_PARTIAL = 'The call succeeded, but the fields that its error names are unknown, not empty.';
const WAITS = 'It has not ended yet, and will go on by itself. Do not send it again.';
const DENIED = 'Do not send it again. Tell the user.';
const PASSED_OVER = 'Send it again only if that message asks for it.';
const REUSE = 'To go on, send only the steps still to do. They can refer to the steps that are ok.';
const READ_MORE = 'To read more, call it again in run_plan with "show", such as ["id"] or ["[20:40]"].';
const ANSWER_HEAD =
  /^\{"status":"(fallback|failed|skipped|unknown|denied|incomplete|awaiting_approval|waiting)","(?:note|error)":/;
const MOST_ERROR_CHARS = 4_000;

/** What the model is told about each call of its reply. */
export function answersFor(
  parts: readonly Part[],
  calls: CallRecords,
  maxChars: number,
  hasPlans: boolean,
  isPrivate?: IsPrivate,
): ToolMessage[] {
  const writer = new AnswerWriter(calls, hasPlans, isPrivate);
  const answers = parts.map(({ requests }) => requests.map((request) => writer.answerFor(request)));
  const texts = fitToPrompt(answers.flat(), maxChars);
  let next = 0;
  return parts.map((part, index) => {
    const own = texts.slice(next, (next += part.requests.length));
    const text = 'plan' in part.call ? planAnswer(part, own, calls, maxChars) : own[0]!;
    const images = answers[index]!.flatMap((answer) => answer.images ?? []);
    const content = images.length > 0 ? [{ type: 'text', text }, ...images] : text;
    return { role: 'tool', tool_call_id: part.call.providerCallId ?? part.call.id, content };
  });
}

function planAnswer({ requests, faults }: Part, steps: string[], calls: CallRecords, maxChars: number): string {
  const isDone = requests
    .map(({ id }) => callOf(calls, id))
    .every((call) => gaveResult(call) || isConditionFalse(call));
  const isOpen = requests.some(({ id }) => !callOf(calls, id).outcome);
  const head = faults.length
    ? {
        status: 'failed',
        error: { code: 'invalid_plan', message: 'No write ran. Correct these faults, and send the plan again.' },
        faults: startOf(faults, Math.max(1_000, maxChars / 2)),
        note: steps.length ? 'The steps below had started already. You can refer to their results.' : undefined,
      }
    : { status: isDone ? 'ok' : 'incomplete', note: isDone ? undefined : isOpen ? WAITS : REUSE };
  return `${JSON.stringify(head).slice(0, -1)},"steps":[${steps.join(',')}]}`;
}

class AnswerWriter {
  constructor(
    private readonly calls: CallRecords,
    private readonly hasPlans: boolean,
    private readonly isPrivate?: IsPrivate,
  ) {}

  answerFor({ id, label, plan, show }: CallRequest): Answer {
    const call = callOf(this.calls, id);
    const name = label ?? id;
    const head = { id: plan && name, ...this.headFor(call) };
    const howToRead = this.hasPlans && !EFFECTS[call.effect].isWrite ? READ_MORE : undefined;
    const elements = elementsOf(call);
    if (elements.some((element) => element.outcome?.status !== 'ok' || element.edited || this.noteFor(element))) {
      const counts = Object.fromEntries(
        Array.from(
          Map.groupBy(elements, (element) => this.headFor(element).status),
          ([status, all]) => [status, all.length],
        ),
      );
      const hidden = new HiddenValues(call.dependsOn.flatMap((one) => this.calls.get(one) ?? []));
      const value = withErrorsJoined(
        elements
          .filter((element) => !isConditionFalse(element))
          .map((element) => this.itemFor(element, call, show, hidden)),
      );
      // A long list may be cut short, and its first error with it.
      if (bytesOf(value, MOST_ERROR_CHARS) < MOST_ERROR_CHARS && value.some(({ error }) => error))
        head.error = undefined;
      return { head: { ...head, counts }, key: 'items', value, reference: `\${${name}.items}` };
    }

    const { shown, note } =
      call.hasSteps && !gaveResult(call) ? shownSoFar(call) : shownPart(call, show, this.isPrivate);
    if (note) head.note = [head.note, note].filter(Boolean).join(' ');
    return {
      head,
      key: 'result',
      value: shown,
      reference: `\${${name}.result}`,
      howToRead,
      canBeBare: !plan && head.status === 'ok' && !head.note,
    };
  }

  private itemFor(
    element: CallRecord,
    { items }: CallRecord,
    show: string[] | undefined,
    hidden: HiddenValues,
  ): JsonObject {
    const { index } = element.element!;
    const wentWrong = element.outcome?.status === 'failed' || element.outcome?.status === 'unknown';
    const shown = wentWrong ? hidden.shownPartOf(items![index]!) : undefined;
    const item = shown === undefined ? undefined : startOf(shown, 200);
    return withoutUndefined({
      index,
      item,
      ...this.headFor(element),
      result: shownPart(element, show, this.isPrivate).shown,
    }) as JsonObject;
  }

  private headFor(call: CallRecord): { status: string; note?: string; error?: object } {
    const { status, error } = outcomeSoFar(call) ?? { status: 'waiting' };
    const isFalse = isConditionFalse(call);
    const ofNothing = error?.code !== 'invalid_reference' && notesOnNothing.get(call);
    return {
      status,
      note:
        [isFalse && error?.message, ofNothing, editNote(call), ...notesOfSteps(call), this.noteFor(call)]
          .filter(Boolean)
          .join(' ') || undefined,
      error: isFalse ? undefined : error && { ...error, message: cut(error.message, MOST_ERROR_CHARS) },
    };
  }

  private noteFor(call: CallRecord): string | undefined {
    const { outcome, effect, repeatable, hasSteps } = call;
    if (!outcome) return (call.token ?? hasSteps) && WAITS;
    const { status, repeatOf, fromFallback, mayBePartial, result } = outcome;
    const isSafeAgain = EFFECTS[effect].isIdempotent || repeatable;
    if (status === 'fallback') return FALLBACK;
    if (status === 'unknown') return isSafeAgain ? UNKNOWN_BUT_SAFE : UNKNOWN;
    if (status === 'denied') return outcome.error?.message.includes(NEW_MESSAGE_INSTEAD) ? PASSED_OVER : DENIED;
    if (mayBePartial && !isSafeAgain) return PARTIAL;
    if (repeatOf) return this.hasPlans ? `${REPEAT} ${AGAIN}` : REPEAT;
    if (outcome.error?.code === 'ambiguous_repeat' && !hasSteps) return this.hasPlans ? AGAIN : undefined;
    if (fromFallback) return FROM_FALLBACK;
    if (isPartial(call)) return RESULT_PARTIAL;
    return status === 'ok' && result === undefined ? RESULT_LOST : undefined;
  }
}

/** The elements that ended with the same error are one entry. */
function withErrorsJoined(entries: JsonObject[]): JsonObject[] {
  const groups = Map.groupBy(entries, (entry) =>
    entry.error && !('result' in entry) ? JSON.stringify([entry.status, entry.note, entry.error]) : entry,
  );
  return Array.from(groups.values(), (group) => {
    if (group.length === 1) return group[0]!;
    const { index: _index, item: _item, ...head } = group[0]!;
    const items = group.every((one) => 'item' in one) && {
      items: startOf(
        group.map(({ item }) => item!),
        1_000,
      ),
    };
    return { ...head, indexes: group.map(({ index }) => index!), ...items };
  });
}

function editNote({ edited, validated = {} }: CallRecord): string | undefined {
  const changes =
    edited && JSON.stringify(Object.fromEntries(edited.map((name) => [name, ownValue(validated, name) ?? null])));
  return changes && `The approver changed your arguments to ${cut(changes, MOST_ERROR_CHARS)}.`;
}

/** What the model must know of a workflow's steps, and cannot see in its result. */
function notesOfSteps(call: CallRecord): string[] {
  if (!call.hasSteps) return [];
  const steps = leavesOf([call]);
  const edits = steps.flatMap((step) =>
    step.edited ? `In its step ${step.step ?? step.tool}: ${editNote(step)}` : [],
  );
  const repeated = new Set(steps.flatMap(({ tool, outcome }) => (outcome?.repeatOf ? tool : [])));
  return [
    ...edits.slice(0, 20),
    ...(repeated.size > 0 ? [`Done before, and not run again: ${listOf(repeated)}.`] : []),
  ];
}

function shownSoFar(workflow: CallRecord): { shown?: Json; note?: string } {
  const shown = shownBy(workflow);
  return Object.keys(shown).length > 0 ? { shown } : {};
}

function shownPart(
  { outcome }: CallRecord,
  show: string[] | undefined,
  isPrivate?: IsPrivate,
): { shown?: Json; note?: string } {
  if (outcome?.result === undefined || show?.length === 0) return {};
  return show ? pickFields(outcome.result, show, isPrivate) : { shown: outcome.result };
}

/** The status that an answer gives its call or plan. A bare result is `ok`. */
export function statusIn({ content }: ToolMessage): string {
  return ANSWER_HEAD.exec(textOf(content))?.[1] ?? 'ok';
}

/** As opposed to a bare result. */
export const isAnswerWithHead = (text: string): boolean =>
  ANSWER_HEAD.test(text) || /^\{"status":"ok","(?:steps":\[\{"id"|note"|tooLarge"|counts")/.test(text);
