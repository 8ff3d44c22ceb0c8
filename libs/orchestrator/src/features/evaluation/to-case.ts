import { SEARCH_TOOLS } from '../../tools/search/search-tool.js';
import { InputError } from '../../types/errors.js';
import { type Message, type RunInput, textOf } from '../../types/messages.js';
import { type CallError, isParked, type Run } from '../../types/run.js';
import { deepCopy, filterKeys, isObject, type Json, type JsonObject, mapValues } from '../../util/json.js';
import { cut } from '../../util/text.js';
/** What a call is given in the place of running. An `error` that is text is a business error. */
export interface RecordedCall {
  tool: string;
  /** Without them, any. */
  args?: JsonObject;
  result?: Json;
  error?: string | (CallError & { status?: 'unknown' | 'denied' });
}

/** One question, with what the tools said and what should come of it. It is JSON. */
export interface EvalCase {
  name: string;
  input: RunInput;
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
  const input = [...history, ...inputOf(run)];
  const last = input.at(-1);
  if (!last) throw new InputError('A plan has no question, so it cannot be a case.');
  const workflows = new Set(run.calls.map(({ workflow }) => workflow));
  const calls = run.calls.filter(({ id, tool, repeatOf }) => !workflows.has(id) && tool !== SEARCH_TOOLS && !repeatOf);
  const ended = calls.filter(
    ({ status, error }) => status !== 'skipped' && !isParked(status) && !OWN_ERRORS.test(error?.code ?? ''),
  );
  const writes = calls.filter(
    ({ status, idempotencyKey }) =>
      status === 'awaiting_approval' || (idempotencyKey && /^(?:ok|unknown|waiting)$/.test(status)),
  );
  return deepCopy({
    name: name ?? `${cut(textOf(last.content).replace(/\s+/g, ' '), 60)} (${run.id.slice(0, 8)})`,
    input: input.length === 1 && last.role === 'user' && typeof last.content === 'string' ? last.content : input,
    recorded: ended.map(({ tool, args, status, result = null, error }): RecordedCall => {
      if (status === 'ok' || status === 'fallback') return { tool, args, result };
      return { tool, args, error: { ...error!, ...((status === 'unknown' || status === 'denied') && { status }) } };
    }),
    expect: { writes: writes.map(({ tool, args, content }) => ({ tool, args: withoutFreeText(args, content) })) },
  });
}

/** Its messages up to the last of the user's before its first reply. */
function inputOf({ messages, turns }: Run): Message[] {
  const replies = messages.flatMap(({ role }, at) => (role === 'assistant' ? at : []));
  const before = turns === 0 ? messages : messages.slice(0, replies.at(-turns));
  return before.slice(0, before.findLastIndex(({ role }) => role === 'user') + 1);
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
