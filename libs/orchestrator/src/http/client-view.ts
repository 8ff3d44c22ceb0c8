import { withoutUndefined } from '../core/json.js';
import { type Message, textOf } from '../core/messages.js';
import type { CallError, Outcome, Run } from '../core/run.js';
import type { RunEvent } from '../run/events.js';
import type { ClientCallError, ClientChange, ClientEvent, ClientOutcome, ClientRun } from './client-events.js';

/** A provider's own message can name hosts, accounts and keys, so a client gets these in its place. */
export function clientMessage({ code, message }: NonNullable<Run['error']>): string {
  if (code === 'stopped_by_hook') return message;
  if (code === 'cancelled') return 'The run was cancelled.';
  if (code === 'shutting_down') return 'The server is shutting down.';
  if (code === 'taken_over') return 'The run was deleted, or goes on elsewhere.';
  if (code === 'no_worker') return 'The decision is saved, and the run will go on when a worker is free.';
  if (code.startsWith('store_')) return 'The server cannot save or read runs at the moment.';
  if (code === 'model_not_configured') return 'No model is configured on this server.';
  return code === 'internal' ? 'The run failed unexpectedly.' : 'The model did not give an answer.';
}

function errorView(error: CallError | undefined, expose: boolean): ClientCallError | undefined {
  return expose ? error : error && { code: error.code };
}

function outcomeView({ status, attempts, error, result }: Outcome, expose: boolean): ClientOutcome {
  return { status, attempts, error: errorView(error, expose), ...(expose && { result }) };
}

/** Every field that a client gets is named here, so that a new one is private until it is added. */
export function runView(run: Run, expose: boolean): ClientRun {
  const { id, assistant, status, text, output, usage, approvals, limit, error } = run;
  const calls = run.calls.map((call) => {
    const { step, element, added, decision, tool, dependsOn, layer, startedAt, endedAt, args } = call;
    return {
      id: call.id,
      step,
      element,
      added,
      decision,
      tool,
      ...outcomeView(call, expose),
      dependsOn,
      layer,
      startedAt,
      endedAt,
      ...(expose && { args }),
    };
  });
  return {
    id,
    assistant,
    status,
    text,
    output,
    usage,
    approvals,
    calls,
    limit,
    error: error && { code: error.code, message: clientMessage(error) },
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
  const shown = shownPart(event, expose);
  return shown && withoutUndefined({ ...shown, runId: event.runId, at: event.at });
}

function shownPart(event: RunEvent, expose: boolean): ClientChange | undefined {
  const { type } = event;
  switch (type) {
    case 'started':
    case 'resumed':
    case 'writing_calls':
    case 'text_withdrawn':
      return { type };
    case 'text_delta':
      return { type, text: event.text };
    case 'replied':
      return { type, turn: event.turn, text: textOf(event.message.content), usage: event.usage };
    case 'call_planned': {
      const { id, tool, step, forEach, element, added, turn, dependsOn, layer } = event;
      return { type, id, tool, step, forEach, element, added, turn, dependsOn, layer };
    }
    case 'expanded':
      return { type, id: event.id, elements: event.items?.length, dependsOn: event.dependsOn };
    case 'joined':
      return { type, id: event.id, outcome: outcomeView(event.outcome, expose) };
    case 'early_start':
      return { type, id: event.id, tool: event.tool, ...(expose && { args: event.args }) };
    case 'call_started':
      return { type, id: event.id, tool: event.tool, startedAt: event.startedAt, ...(expose && { args: event.args }) };
    case 'progress':
      return { type, id: event.id, tool: event.tool, ...(expose && { data: event.data }) };
    case 'retrying': {
      const { id, tool, attempt, delayMs, error } = event;
      return { type, id, tool, attempt, delayMs, error: errorView(error, expose) };
    }
    case 'call_settled':
      return {
        type,
        id: event.id,
        tool: event.tool,
        endedAt: event.endedAt,
        outcome: outcomeView(event.outcome, expose),
      };
    case 'call_parked':
      return {
        type,
        id: event.id,
        tool: event.tool,
        args: event.args,
        on: event.on,
        needsOther: event.needsOther,
        mayRepeat: event.mayRepeat,
        expiresAt: event.expiresAt,
      };
    case 'decided':
      return { type, id: event.id, approve: event.approve, by: event.by, reason: event.reason };
    case 'paused':
    case 'ended':
      return { type, status: event.run.status, run: runView(event.run, expose) };
    // Reasoning quotes arguments, results and the system prompt.
    case 'reasoning_delta':
      return expose ? { type, text: event.text } : undefined;
    case 'asking':
    case 'answer_refused':
    case 'answered':
      return undefined;
  }
}
