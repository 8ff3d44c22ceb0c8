import { statusIn } from '../../prompt/answers.js';
import type { RunState } from '../../run/state/state.js';
import { parseArguments } from '../../schema/arguments/parse-arguments.js';
import { repair } from '../../schema/arguments/repair.js';
import type { Toolset } from '../../tools/toolset.js';
import { allCallsOf } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import type { Message, MessageToolCall, RunInput, ToolMessage } from '../../types/messages.js';
import { deepCopy, isObject } from '../../util/json.js';
import { fingerprintsOfSent } from './ledger/sameness.js';
import { isInDoubt, type UnknownWrite, unknownWritesAfter } from './ledger/unknown-writes.js';

// A run's messages may be the next run's input, which then must know of the writes that were `unknown`.

/** The messages for a caller. If a write is or was `unknown`, the last answer lists those that still are. */
export function withUnknownWrites(messages: Message[], state: RunState): Message[] {
  const { started } = state;
  const earlier = started?.unknownWrites ?? [];
  if (earlier.length === 0 && !allCallsOf(state).some(isInDoubt)) return messages;
  const last = messages.findLastIndex(({ role }) => role === 'tool');
  if (last < 0 || started!.listsNoUnknownWrites) return messages;
  const unknownWrites = unknownWritesAfter(state, earlier)
    .filter(({ mayBeItsStep }) => !mayBeItsStep)
    .map(({ doubt: _doubt, runs: _runs, lacks: _lacks, ...write }) => write);
  return messages.with(last, { ...(messages[last] as ToolMessage), unknownWrites });
}

/** The writes that a valid input shows as `unknown`. */
export function unknownWritesIn(input: RunInput, toolset: Toolset): UnknownWrite[] | undefined {
  if (typeof input === 'string') return undefined;
  const listed = input.findLastIndex((message) => message.role === 'tool' && Array.isArray(message.unknownWrites));
  const writes = ((input[listed] as ToolMessage | undefined)?.unknownWrites ?? []).filter(isUnknownWrite);
  const all = [...writes, ...unknownNativeCalls(input.slice(listed + 1), toolset)];
  return all.length > 0 ? deepCopy(all) : undefined;
}

const isUnknownWrite = (write: unknown): write is UnknownWrite =>
  isObject(write) && 'fingerprint' in write && Object.values(write).every((field) => typeof field === 'string');

/** An application or a client that keeps only the standard fields of a message has lost the list, but not the answers. */
function unknownNativeCalls(messages: readonly Message[], toolset: Toolset): UnknownWrite[] {
  const writes = new Map<string, UnknownWrite>();
  let calls = new Map<string, MessageToolCall>();
  for (const message of messages) {
    if (message.role === 'assistant') calls = new Map(message.tool_calls?.map((call) => [call.id, call]));
    if (message.role !== 'tool') continue;
    const status = statusIn(message);
    if (status !== 'unknown' && (status !== 'ok' || writes.size === 0)) continue;

    const { name, arguments: text } = calls.get(message.tool_call_id)?.function ?? { name: '', arguments: '{}' };
    const [tool, written] = [toolset.find(name), parseArguments(text, false)];
    if (!tool || !EFFECTS[tool.spec.effect].isWrite || written instanceof CallFailure) continue;
    const write = fingerprintsOfSent(tool, repair(written, tool.offered).args);
    if (status === 'ok') writes.delete(write.fingerprint);
    else writes.set(write.fingerprint, write);
  }
  return [...writes.values()];
}
