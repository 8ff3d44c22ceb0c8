import { listCalls } from '../call/list-calls.js';
import { allCallsOf, type CallRecords } from '../types/call-record.js';
import type { Call, CallStatus, LimitName } from '../types/run.js';
import { listOf } from '../util/text.js';

export const SUMMARY_INSTRUCTION =
  "No more tools can be called. In the user's language, say what was done and found, and what is still not done.";

export const describeProgress = (calls: CallRecords, limit: LimitName): string =>
  `Stopped before finishing, at the limit ${limit}. ${describeCalls(calls)}`;

const childRunsOf = (calls: CallRecords): CallRecords[] =>
  allCallsOf({ calls }).flatMap(({ child }) => (child ? [child.calls] : []));

/** It names only tools and statuses, since a client that may not see results still gets this text. */
export function describeCalls(calls: CallRecords): string {
  const counts = new Map<string, number>();
  for (const { tool, status, undone } of [calls, ...childRunsOf(calls)].flatMap(listCalls)) {
    const line = `${tool}: ${undone ? 'undone' : status}`;
    counts.set(line, (counts.get(line) ?? 0) + 1);
  }
  const lines = Array.from(counts, ([line, count]) => (count > 1 ? `${line} (${count} calls)` : line));
  return `Calls made: ${listOf(lines)}.`;
}

/** Says which writes took effect or may have, for someone who cannot be shown more. Empty if there are none. */
export function writesNote(writes: readonly Pick<Call, 'tool' | 'status'>[]): string {
  const sentence = (wanted: CallStatus, words: string): string[] => {
    const tools = new Set(writes.flatMap(({ tool, status }) => (status === wanted ? tool : [])));
    return tools.size > 0 ? [`${words}: ${listOf(tools)}.`] : [];
  };
  return [
    ...sentence('ok', 'Already done'),
    ...sentence('unknown', 'May have been done'),
    ...sentence('waiting', 'Still waiting, and not to be sent again'),
  ].join(' ');
}
