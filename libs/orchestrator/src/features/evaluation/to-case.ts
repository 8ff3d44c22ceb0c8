import { CORRECTION } from '../../prompt/output.js';
import { isBuiltIn } from '../../tools/search/built-ins.js';
import { InputError } from '../../types/errors.js';
import { type Message, type RunInput, textOf } from '../../types/messages.js';
import { type Call, type CallError, isParked, type Run } from '../../types/run.js';
import { deepCopy, filterKeys, isObject, type Json, type JsonObject, mapValues, pick } from '../../util/json.js';
import { cut } from '../../util/text.js';
/** What a call is given in the place of running. An `error` that is text is a business error. */
export interface RecordedCall {
  tool: string;
  /** Without them, any. */
  args?: JsonObject;
  result?: Json;
  /** Of a sub-assistant: the values in its answer that its own tools call `private`. */
  privateValues?: string[];
  error?: string | (CallError & { status?: 'unknown' | 'denied' });
}

/** One question, with what the tools said and what should come of it. It is JSON. */
export interface EvalCase {
  name: string;
  input: RunInput;
  /** The default is `default`, and the option of `evaluate()` wins. */
  assistant?: string;
  recorded?: RecordedCall[];
  expect: {
    /** Those that take effect, in any order. `args` match as a subset. */
    writes?: { tool: string; args?: JsonObject }[];
    answerIncludes?: string | string[];
  };
}

/** The library makes these by itself, and will again. */
const OWN_ERRORS =
  /^(?:invalid_(?:reference|plan|condition)|unknown_tool|dependency_|ambiguous_repeat|repeat_refused|too_many_calls)/;

/** A real run as a case, which expects the writes that it made. `history` is its conversation's earlier messages. */
export function toCase(
  run: Run,
  { history = [], name }: { history?: readonly Message[]; name?: string } = {},
): EvalCase {
  if (!Array.isArray(run?.calls) || run.status === 'running')
    throw new InputError(
      'toCase() takes a whole run that has stopped, as run() or get() gives it. A list has only summaries.',
    );
  const input = [...history, ...inputOf(run)];
  const last = input.at(-1);
  if (!last) throw new InputError('A plan has no question, so it cannot be a case.');
  const workflows = new Set(run.calls.map(({ workflow }) => workflow));
  const calls = run.calls.filter(({ id, tool, repeatOf }) => !workflows.has(id) && !isBuiltIn(tool) && !repeatOf);
  // A write that the guard holds may be an outsider's wish. A denial is not replayed, so that a trial which sends it fails.
  const ended = calls.filter(
    ({ status, error, because }) =>
      status !== 'skipped' &&
      !isParked(status) &&
      !(because && status === 'denied') &&
      !OWN_ERRORS.test(error?.code ?? ''),
  );
  const asked = new Set(run.approvals.flatMap(({ callId, because }) => (because ? [] : callId)));
  const writes = calls.filter(({ id, status, idempotencyKey, child, mayBePartial }) =>
    child
      ? status === 'ok' || mayBePartial
      : asked.has(id) || (idempotencyKey && /^(?:ok|unknown|waiting)$/.test(status)),
  );
  // No model words a task alike twice, and an approver's changes are not what the model wrote.
  const argsOf = ({ args, child, decision }: Call): { args?: JsonObject } => (child || decision?.args ? {} : { args });
  return deepCopy({
    name: name ?? `${cut(textOf(last.content).replace(/\s+/g, ' '), 60)} (${run.id.slice(0, 8)})`,
    input: input.length === 1 && last.role === 'user' && typeof last.content === 'string' ? last.content : input,
    ...pick(run, ['assistant']),
    recorded: ended.map((call): RecordedCall => {
      const { tool, result = null, error } = call;
      // A sub-assistant that wrote and did not finish still counts as a write.
      const status = call.child && call.mayBePartial ? 'unknown' : call.status;
      if (status === 'ok' || status === 'fallback')
        return { tool, ...argsOf(call), result, ...pick(call, ['privateValues']) };
      return {
        tool,
        ...argsOf(call),
        error: { ...error!, ...((status === 'unknown' || status === 'denied') && { status }) },
      };
    }),
    expect: {
      writes: writes.map((call) => ({ tool: call.tool, args: withoutFreeText(argsOf(call).args ?? {}, call.content) })),
    },
  });
}

/** Its messages up to the last of the user's before its first reply, and then those that steered it. */
function inputOf({ messages, turns }: Run): Message[] {
  const replies = messages.flatMap(({ role }, at) => (role === 'assistant' ? at : []));
  const before = turns === 0 ? messages : messages.slice(0, replies.at(-turns));
  const added = messages
    .slice(before.length)
    .filter(({ role, content }) => role === 'user' && !textOf(content).startsWith(CORRECTION));
  return [...before.slice(0, before.findLastIndex(({ role }) => role === 'user') + 1), ...added];
}

/** Chinese has no spaces, and its names are short. */
const isFreeText = (value: Json): boolean =>
  Array.isArray(value)
    ? value.some(isFreeText)
    : typeof value === 'string' && /\S\s+\S|\p{sc=Han}{8}|[，。！？]/u.test(value);

/** No model words the same thing alike twice. */
export function withoutFreeText(args: JsonObject, content: readonly string[] = []): JsonObject {
  const inner = (value: Json): Json =>
    Array.isArray(value) ? value.map(inner) : isObject(value) ? withoutFreeText(value, content) : value;
  return mapValues(
    filterKeys(args, (name) => !content.includes(name) && !isFreeText(args[name]!)),
    inner,
  );
}
