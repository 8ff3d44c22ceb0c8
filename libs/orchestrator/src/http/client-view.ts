import type { RunErrorCode } from '../core/errors.js';
import type { Message } from '../core/messages.js';
import type { CallError, Outcome, Run } from '../core/run.js';
import type { RunEvent } from '../run/facts.js';

/** A provider's own message can name hosts, accounts and keys, so a client gets these in its place. */
export function clientMessage(code: RunErrorCode): string {
  if (code === 'cancelled') return 'The run was cancelled.';
  if (code === 'shutting_down') return 'The server is shutting down.';
  if (code === 'taken_over') return 'The run was deleted, or goes on elsewhere.';
  if (code === 'no_worker') return 'The decision is saved, and the run will go on when a worker is free.';
  if (code.startsWith('store_')) return 'The server cannot save or read runs at the moment.';
  if (code === 'model_not_configured') return 'No model is configured on this server.';
  return code === 'internal' ? 'The run failed unexpectedly.' : 'The model did not give an answer.';
}

function errorView(error: CallError | undefined, expose: boolean): Partial<CallError> | undefined {
  return expose ? error : error && { code: error.code };
}

function outcomeView({ status, attempts, error, result }: Outcome, expose: boolean): object {
  return { status, attempts, error: errorView(error, expose), ...(expose && { result }) };
}

/** Every field that a client gets is named here, so that a new one is private until it is added. */
export function runView(run: Run, expose: boolean): object {
  const { id, status, text, output, usage, approvals, limit, error } = run;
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
    status,
    text,
    output,
    usage,
    approvals,
    calls,
    limit,
    error: error && { code: error.code, message: clientMessage(error.code) },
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

/** `undefined` for an event that stays on the server. */
export function eventView(event: RunEvent, expose: boolean): object | undefined {
  const common = { type: event.type, runId: event.runId, at: event.at };
  switch (event.type) {
    case 'started':
    case 'resumed':
    case 'writing_calls':
    case 'text_withdrawn':
      return common;
    case 'text_delta':
      return { ...common, text: event.text };
    case 'replied':
      return { ...common, turn: event.turn, text: event.message.content ?? '', usage: event.usage };
    case 'call_planned': {
      const { id, tool, step, forEach, element, added, turn, dependsOn, layer } = event;
      return { ...common, id, tool, step, forEach, element, added, turn, dependsOn, layer };
    }
    case 'expanded':
      return { ...common, id: event.id, elements: event.items?.length, dependsOn: event.dependsOn };
    case 'joined':
      return { ...common, id: event.id, outcome: outcomeView(event.outcome, expose) };
    case 'early_start':
    case 'call_started':
      return { ...common, id: event.id, tool: event.tool, ...(expose && { args: event.args }) };
    case 'progress':
      return { ...common, id: event.id, tool: event.tool, ...(expose && { data: event.data }) };
    case 'retrying': {
      const { id, tool, attempt, delayMs, error } = event;
      return { ...common, id, tool, attempt, delayMs, error: errorView(error, expose) };
    }
    case 'call_settled':
      return { ...common, id: event.id, tool: event.tool, outcome: outcomeView(event.outcome, expose) };
    case 'call_parked':
      return {
        ...common,
        id: event.id,
        tool: event.tool,
        args: event.args,
        needsOther: event.needsOther,
        mayRepeat: event.mayRepeat,
        expiresAt: event.expiresAt,
      };
    case 'decided':
      return { ...common, id: event.id, approve: event.approve, by: event.by, reason: event.reason };
    case 'paused':
    case 'ended':
      return { ...common, status: event.run.status, run: runView(event.run, expose) };
    // Reasoning quotes arguments, results and the system prompt.
    case 'reasoning_delta':
      return expose ? { ...common, text: event.text } : undefined;
    case 'asking':
    case 'answer_refused':
    case 'answered':
      return undefined;
  }
}
