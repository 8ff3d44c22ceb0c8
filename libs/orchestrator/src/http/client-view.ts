import type { RunEvent } from '../run/state/events.js';
import { type Message, textOf } from '../types/messages.js';
import type { Approval, Call, CallError, Outcome, Run, Usage } from '../types/run.js';
import { type JsonObject, pick } from '../util/json.js';
import { bytesOf } from '../util/sizes.js';
import type { ClientCallError, ClientEvent, ClientOutcome, ClientRun } from './client-events.js';

/** A provider's own message can name hosts, accounts and keys, so a client gets these in its place. */
export function clientMessage({ code, message }: NonNullable<Run['error']>): string {
  if (code === 'stopped_by_hook' || code === 'already_ran') return message;
  if (code === 'cancelled') return 'The run was cancelled.';
  if (code === 'shutting_down') return 'The server is shutting down.';
  if (code === 'taken_over') return 'The run was deleted, or goes on elsewhere.';
  if (code === 'no_worker') return 'The decision is saved, and the run will go on when a worker is free.';
  if (code.startsWith('store_')) return 'The server cannot save or read runs at the moment.';
  if (code === 'model_not_configured') return 'No model is configured for this run, or its owner or assistant is gone.';
  return code === 'internal' ? 'The run failed unexpectedly.' : 'The model did not give an answer.';
}

// Every field that a client gets is named in this file, so that a new one is private until it is added.
const RUN_FIELDS = ['id', 'parent', 'tenant', 'assistant', 'status', 'text', 'output', 'unresolved', 'limit'] as const;
const CALL_FIELDS = [
  'id',
  'step',
  'element',
  'workflow',
  'undoes',
  'undone',
  'child',
  'added',
  'decision',
  'tool',
  'dependsOn',
  'layer',
  'startedAt',
  'endedAt',
] as const;

const MOST_ARGUMENT_BYTES = 16 * 1024 * 1024;

type FieldsByType = { [Event in RunEvent as Event['type']]?: (keyof Event)[] };

/** An event that is in neither list stays on the server. */
const PUBLIC_FIELDS: FieldsByType = {
  started: [],
  resumed: [],
  writing_calls: [],
  text_withdrawn: [],
  paused: [],
  ended: [],
  text_delta: ['text'],
  message_added: ['text'],
  replied: ['turn'],
  call_planned: [
    'id',
    'tool',
    'step',
    'forEach',
    'element',
    'workflow',
    'undoes',
    'added',
    'turn',
    'dependsOn',
    'layer',
  ],
  expanded: ['id', 'dependsOn'],
  joined: ['id'],
  early_start: ['id', 'tool'],
  call_started: ['id', 'tool', 'startedAt'],
  progress: ['id', 'tool'],
  retrying: ['id', 'tool', 'attempt', 'delayMs'],
  call_settled: ['id', 'tool', 'endedAt'],
  call_parked: ['id', 'tool', 'on', 'needsOther', 'mayRepeat', 'because', 'expiresAt'],
  decided: ['id', 'approve', 'by', 'reason', 'args'],
};
// Reasoning quotes arguments, results and the system prompt.
const EXPOSED_FIELDS: FieldsByType = {
  early_start: ['args'],
  call_started: ['args'],
  progress: ['data'],
  reasoning_delta: ['text'],
};

function errorView(error: CallError | undefined, expose: boolean): ClientCallError | undefined {
  return expose ? error : error && { code: error.code };
}

/** What a team pays its provider is not its users' business. */
const usageView = ({ cost, ...counts }: Usage, expose: boolean): Usage =>
  expose && cost !== undefined ? { ...counts, cost } : counts;

/** A large result is copied when it is read, so this reads none that it does not show. */
function outcomeView(outcome: Outcome, expose: boolean): ClientOutcome {
  const { status, attempts, error } = outcome;
  return { status, attempts, error: errorView(error, expose), ...(expose && { result: outcome.result }) };
}

/** A preview for someone else may hold what the run's owner must not see. That approver finds it in their own list. */
const previewView = ({ preview, needsOther }: Pick<Approval, 'preview' | 'needsOther'>, expose: boolean): object =>
  preview !== undefined && (expose || !needsOther) ? { preview } : {};

/** With `hidesSteps`, a workflow gives away only its own result. */
export function runView(run: Run, expose: boolean, hidesSteps = false): ClientRun {
  // One large value may have gone to a thousand calls, and JSON would have it a thousand times.
  let room = MOST_ARGUMENT_BYTES;
  const fits = (args: JsonObject): boolean => (room -= bytesOf(args, room)) >= 0;
  const shows = (call: Call | undefined): boolean => expose && !(hidesSteps && call?.workflow);
  const calls = run.calls.map((call) => ({
    ...pick(call, CALL_FIELDS),
    ...outcomeView(call, shows(call)),
    ...(shows(call) && room >= 0 && fits(call.args) && { args: call.args }),
  }));
  return {
    ...pick(run, RUN_FIELDS),
    usage: usageView(run.usage, expose),
    calls,
    approvals: run.approvals.map(({ preview, ...approval }) => ({
      ...approval,
      ...previewView({ ...approval, preview }, expose && !hidesSteps),
    })),
    waiting: run.waiting.map(({ args, ...call }) =>
      call.on === 'client' || shows(run.calls.find(({ id }) => id === call.callId)) ? { ...call, args } : call,
    ),
    error: run.error && { ...run.error, message: clientMessage(run.error) },
  };
}

/** Without `expose`, only what the user and the assistant said to each other. */
export function messagesView(messages: readonly Message[], expose: boolean): object[] {
  return messages.flatMap((message): object[] => {
    const { role, content } = message;
    if (role === 'system' || role === 'developer') return [];
    if (role === 'tool') return expose ? [message] : [];
    const calls = expose && message.role === 'assistant' ? message.tool_calls : undefined;
    return content || calls ? [{ role, content, tool_calls: calls }] : [];
  });
}

/** An event as the HTTP routes show it, for a gateway of your own. `undefined` for one that stays on the server. */
export function clientView(event: RunEvent, { expose = false } = {}): ClientEvent | undefined {
  if (event.type === 'child_event') {
    // A child's text is its call's result.
    const inner = expose || 'id' in event.event ? clientView(event.event, { expose }) : undefined;
    return inner && { ...pick(event, ['type', 'runId', 'at', 'id']), event: inner };
  }
  const [always, exposed] = [PUBLIC_FIELDS[event.type], expose ? EXPOSED_FIELDS[event.type] : undefined];
  if (!always && !exposed) return undefined;
  const fields = ['type', 'runId', 'at', ...(always ?? []), ...(exposed ?? [])] as (keyof RunEvent)[];
  return Object.assign(pick(event, fields), derivedFields(event, expose)) as ClientEvent;
}

function derivedFields(event: RunEvent, expose: boolean): object | undefined {
  if ('run' in event) return { status: event.run.status, run: runView(event.run, expose) };
  if ('outcome' in event) return { outcome: outcomeView(event.outcome, expose) };
  if (event.type === 'call_parked')
    return event.on === 'approval'
      ? { args: event.args, ...previewView(event, expose) }
      : expose || event.on === 'client'
        ? pick(event, ['args'])
        : undefined;
  if (event.type === 'retrying') return { error: errorView(event.error, expose) };
  if (event.type === 'replied')
    return { text: textOf(event.message.content), usage: event.usage && usageView(event.usage, expose) };
  return event.type === 'expanded' ? { elements: event.items?.length } : undefined;
}
