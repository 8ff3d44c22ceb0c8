import type { HistorySummary } from '../../features/conversation/history-summary.js';
import { parkedStatus } from '../../features/waiting/waiting-calls.js';
import { sumUpAgain, withResults } from '../../features/workflow/outcome.js';
import type { ToolPermissions } from '../../tools/permissions.js';
import {
  callOf,
  type CallRecord,
  CHILD_MARK,
  type Fingerprints,
  isWaiting,
  RESOLVED_FIELDS,
} from '../../types/call-record.js';
import type { ToolMessage } from '../../types/messages.js';
import type { Run } from '../../types/run.js';
import { addUsage } from '../../types/usage.js';
import { pick } from '../../util/json.js';
import { type Ending, type Fact, type Replied, type Stamped, type Started, threadOfFact } from './facts.js';

export interface RunState extends Omit<Run, 'calls' | 'approvals' | 'waiting' | 'unresolved' | 'assistant' | 'tenant'> {
  /** In the order they were planned. */
  calls: Map<string, CallRecord>;
  /** In the order they got their outcomes. */
  settled: CallRecord[];
  /** What the settled calls count against `maxRunBytes`. */
  bytes: number;
  /** What counts against `maxCalls`: an expanded `forEach` counts as its calls. */
  callCount: number;
  started?: Started;
  /** Of a child run: the id of the call that started it. */
  thread?: string;
  /** The messages that its owner has added while it ran, and how many of them its model has been shown. */
  added: Extract<Fact, { type: 'message_added' }>[];
  shown: number;
  pauses: number;
  /** The part of its cost that is of runs which its tools have started by hand. */
  nestedCost: number;
  privateValues?: string[];
  /** The latest reply, until its calls are answered. */
  reply?: Replied;
  /** The reply to the last request, which is made at `maxTurns`. */
  summary?: Replied;
  /** Of its conversation's oldest runs, if this run made one. */
  historySummary?: HistorySummary;
  intent?: { tools: string[]; messages: number };
  interimAnswers?: ToolMessage[];
  /** The run's own. A tool must be in every one. */
  permissions: ToolPermissions[];
  settlementsSeen?: number;
  heldWrites?: Fingerprints[];
  /** When a new message of its conversation went past it, in epoch milliseconds. */
  passedAt?: number;
  /** That message has cancelled some of its calls, so it ends unless something still waits. */
  isGivingWay?: true;
  /** How it ended. A late outcome may take it up again, for an undo, after which it ends in the same way. */
  ending?: Ending;
  endings: number;
  corrections: number;
  factCount: number;
  lastFactAt: number;
  /** The time between its facts, without the time that it was parked or its process was gone. */
  activeMs: number;
  /** How often in a row it was resumed and got nowhere. */
  idleResumes: number;
}

export function emptyState(id: string): RunState {
  const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  const counters = {
    turns: 0,
    shown: 0,
    pauses: 0,
    nestedCost: 0,
    callCount: 0,
    endings: 0,
    corrections: 0,
    factCount: 0,
    lastFactAt: 0,
    activeMs: 0,
    idleResumes: 0,
  };
  return {
    id,
    status: 'running',
    text: '',
    calls: new Map(),
    settled: [],
    bytes: 0,
    messages: [],
    permissions: [],
    added: [],
    usage,
    ...counters,
  };
}

export function fold(id: string, facts: readonly Stamped<Fact>[]): RunState {
  const state = emptyState(id);
  for (const fact of facts) apply(state, fact);
  return state;
}

/** The only function that changes a run. */
export function apply(state: RunState, fact: Stamped<Fact>): void {
  // A clock can be set back, so only time past the latest fact counts. A resume may be on another machine's clock.
  const isFresh = state.factCount++ === 0 || fact.type === 'resumed';
  if (!isFresh && state.status === 'running') state.activeMs += Math.max(0, fact.at - state.lastFactAt);
  state.lastFactAt = isFresh ? fact.at : Math.max(state.lastFactAt, fact.at);
  if (fact.type === 'call_settled' || fact.type === 'replied' || fact.type === 'paused') state.idleResumes = 0;

  if ('usage' in fact) state.usage = addUsage(state.usage, fact.usage);
  if (fact.type === 'call_settled') state.bytes += fact.bytes ?? 0;
  const child = childFor(state, threadOfFact(fact));
  if (child) return apply(child, fact);

  switch (fact.type) {
    case 'started':
      state.started = fact;
      state.messages = [...fact.input];
      state.permissions = fact.options.permissions;
      break;
    case 'resumed':
      Object.assign(state, { status: 'running', interimAnswers: undefined, idleResumes: state.idleResumes + 1 });
      state.permissions = state.permissions.concat(fact.permissions ?? []);
      if (fact.isPassed) state.passedAt ??= fact.at;
      state.isGivingWay ??= fact.givesWay;
      break;
    case 'paused':
      Object.assign(
        state,
        {
          status: parkedStatus(state.calls),
          interimAnswers: fact.messages,
          isGivingWay: undefined,
          pauses: state.pauses + 1,
        },
        pick(fact, ['settlementsSeen', 'heldWrites']),
      );
      for (const call of state.calls.values()) if (isWaiting(call)) call.stops = fact.stops?.[call.id];
      break;
    case 'call_parked': {
      const { waiting, isAhead } = fact;
      const call = Object.assign(
        callOf(state.calls, fact.id),
        pick(fact, [...RESOLVED_FIELDS, 'key', 'attempts', 'fromFallback', 'repeats']),
        {
          waiting,
          endedAt: fact.at,
        },
      );
      if (waiting.on === 'approval')
        Object.assign(call, { approval: waiting, wasAskedAhead: isAhead, decision: undefined });
      break;
    }
    case 'decided': {
      const { edit } = fact;
      const decision = { ...pick(fact, ['approve', 'by', 'reason']), ...(edit && { args: edit.validated }) };
      Object.assign(
        callOf(state.calls, fact.id),
        { decision, waiting: undefined },
        edit && { ...pick(edit, RESOLVED_FIELDS), edited: edit.changed },
      );
      break;
    }
    case 'replied':
      if (fact.summary) state.summary = fact;
      else {
        Object.assign(state, { turns: fact.turn, reply: fact });
        state.messages.push(fact.message);
      }
      break;
    case 'call_planned': {
      const call: CallRecord = { ...fact, position: state.calls.size };
      state.calls.set(fact.id, call);
      state.callCount++;
      if (fact.undoes) callOf(state.calls, fact.undoes).undo = call;
      if (fact.parent) (callOf(state.calls, fact.parent).children ??= []).push(call);
      break;
    }
    case 'expanded':
      Object.assign(callOf(state.calls, fact.id), { items: fact.items, dependsOn: fact.dependsOn, layer: fact.layer });
      if (fact.items) state.callCount--;
      break;
    case 'workflow_started': {
      const fields = pick(fact, [...RESOLVED_FIELDS, 'isAtomic', 'dependsOn', 'layer']);
      Object.assign(callOf(state.calls, fact.id), fields, { hasSteps: true, startedAt: fact.at });
      break;
    }
    case 'joined': {
      const step = callOf(state.calls, fact.id);
      step.outcome = withResults(step, fact.outcome);
      break;
    }
    case 'call_started': {
      const call = callOf(state.calls, fact.id);
      Object.assign(call, pick(fact, [...RESOLVED_FIELDS, 'key', 'token']), { startedAt: fact.startedAt ?? fact.at });
      if (fact.process) (call.processes ??= []).push(fact.process);
      break;
    }
    case 'call_settled': {
      const call = callOf(state.calls, fact.id);
      if (!call.outcome) state.settled.push(call);
      else if (state.reply?.turn !== call.turn) call.wasUnknown = true;
      Object.assign(call, pick(fact, RESOLVED_FIELDS), { outcome: fact.outcome, endedAt: fact.endedAt ?? fact.at });
      Object.assign(call, pick(fact, ['answeredBy', 'token']));
      if (fact.outcome.repeatOf) call.source = state.calls.get(fact.outcome.repeatOf);
      if (fact.startsUndo && !call.undoes && !state.started!.neverUndoesLate) call.startsUndo = true;
      if (fact.answeredBy ?? call.undoes) sumUpAgain(call, state.calls);
      break;
    }
    case 'answered':
      state.messages = state.messages.concat(fact.messages);
      state.reply = undefined;
      break;
    case 'history_summarised':
      state.historySummary = pick(fact, ['text', 'upTo']);
      break;
    case 'intent_named':
      state.intent = fact;
      break;
    case 'usage_added':
      state.nestedCost += fact.usage.cost ?? 0;
      break;
    case 'message_added':
      state.added.push(fact);
      break;
    case 'messages_shown':
      showAdded(state);
      state.reply = undefined;
      break;
    case 'answer_refused':
      state.messages.push({ role: 'user', content: fact.correction });
      Object.assign(state, { reply: undefined, corrections: state.corrections + 1 });
      break;
    case 'ended':
      state.ending = pick(fact, ['status', 'text', 'output', 'limit', 'error']);
      Object.assign(state, state.ending, { endings: state.endings + 1 }, pick(fact, ['privateValues']));
      if (fact.limit && fact.text && (state.summary || state.messages.at(-1)?.role === 'tool')) {
        state.messages.push({ role: 'assistant', content: fact.text });
      }
      // A run that was stopped before its model saw them still leaves them to its conversation.
      if (!state.reply?.message.tool_calls) showAdded(state);
  }
}

function showAdded(state: RunState): void {
  for (const { text } of state.added.slice(state.shown)) state.messages.push({ role: 'user', content: text });
  state.shown = state.added.length;
}

/** The child of this run that has the thread, or whose descendant has. `undefined` if it is the run's own. */
export function childFor(state: RunState, thread: string | undefined): RunState | undefined {
  if (thread === state.thread) return undefined;
  const prefix = state.thread === undefined ? '' : state.thread + CHILD_MARK;
  const [next] = thread!.slice(prefix.length).split(CHILD_MARK);
  const call = callOf(state.calls, prefix + next!);
  return (call.child ??= { ...emptyState(state.id + CHILD_MARK + next!), thread: call.id });
}
