import type { InspectorEvent } from '../orchestrator/src/http/client-events.js';

type RunEvent = Exclude<InspectorEvent, { type: 'error' }>;

interface Span {
  id: string;
  turn: number;
  status: string;
  start?: number;
  end?: number;
}

export interface CallModel extends Span {
  kind: 'call';
  tool: string;
  step?: string;
  effect?: string;
  undoes?: string;
  element?: { of: string; index: number };
  /** A `forEach` that has been replaced by its calls. */
  isExpanded?: boolean;
  dependsOn: string[];
  plannedAt: number;
  parkedAt?: number;
  decidedAt?: number;
  decision?: string;
  needsOther?: boolean;
  retries: { at: number; delayMs: number; message?: string }[];
  attempts?: number;
  args?: unknown;
  result?: unknown;
  progress?: unknown;
  error?: { code: string; message?: string };
}

export interface TurnModel extends Span {
  kind: 'turn';
  firstTokenAt?: number;
  text: string;
  reasoning: string;
  /** Without `tools`, the messages are rebuilt from a stored run, which has no system prompt or earlier runs. */
  messages: unknown[];
  tools?: { function: { name: string } }[];
  reply?: unknown;
  usage?: { inputTokens: number; outputTokens: number };
}

export type Item = CallModel | TurnModel;

/** A run as the page shows it, folded from its events. */
export class RunModel {
  id = '';
  status = 'running';
  question = '';
  text = '';
  error?: string;
  start = 0;
  end = 0;
  /** The server's clock minus ours, so that open bars grow correctly. */
  private skew = 0;
  private readonly history: unknown[] = [];
  readonly items = new Map<string, Item>();

  get now(): number {
    return this.status === 'running' ? Math.max(this.end, Date.now() + this.skew) : this.end;
  }

  get calls(): CallModel[] {
    return [...this.items.values()].filter((item): item is CallModel => item.kind === 'call' && !item.isExpanded);
  }

  get turns(): TurnModel[] {
    return [...this.items.values()].filter((item) => item.kind === 'turn');
  }

  apply(event: InspectorEvent): void {
    if (event.type === 'error') return this.stop('failed', event.error.message);
    this.id ||= event.runId ?? '';
    this.start ||= event.at;
    const call = 'id' in event ? this.items.get(event.id) : undefined;
    if (call?.kind === 'call') applyToCall(call, event);
    else this.applyToRun(event);
    this.end = Math.max(this.end, event.at);
    this.skew = this.end - Date.now();
  }

  stop(status: string, error?: string): void {
    Object.assign(this, { status, error });
    for (const item of this.items.values()) {
      if (item.status === 'running')
        Object.assign(item, { status: item.kind === 'turn' && !error ? 'ok' : 'stopped', end: this.end });
    }
  }

  private applyToRun(event: RunEvent): void {
    const { type, at } = event;
    const latest = this.turns.at(-1);
    if (type === 'started') {
      this.history.push(...event.input);
      const content = event.input.at(-1)?.content;
      this.question = event.plan ? 'Plan' : typeof content === 'string' ? content : JSON.stringify(content);
    } else if (type === 'asking') {
      Object.assign(this.turnOf(event.turn), { start: at, messages: event.messages, tools: event.tools });
    } else if (latest && (type === 'text_delta' || type === 'reasoning_delta')) {
      latest[type === 'text_delta' ? 'text' : 'reasoning'] += event.text;
      latest.firstTokenAt ??= at;
    } else if (latest && type === 'writing_calls') {
      latest.firstTokenAt ??= at;
    } else if (latest && type === 'text_withdrawn') {
      Object.assign(latest, { text: '', reasoning: '' });
    } else if (type === 'replied') {
      Object.assign(this.turnOf(event.turn), {
        status: 'ok',
        end: at,
        text: event.text,
        reply: event.message,
        usage: event.usage,
      });
      this.history.push(event.message);
    } else if (type === 'answered') {
      this.history.push(...event.messages);
    } else if (type === 'call_planned') {
      const { id, turn, tool, step, effect, undoes, element, dependsOn } = event;
      this.items.set(id, {
        kind: 'call',
        id,
        turn,
        tool,
        step,
        effect,
        undoes,
        element,
        dependsOn,
        status: 'waiting',
        plannedAt: at,
        retries: [],
      });
    } else if (type === 'resumed') {
      this.status = 'running';
    } else if (type === 'paused' || type === 'ended') {
      this.end = at;
      this.text = event.run.text;
      this.stop(event.status, type === 'ended' ? event.error?.message : undefined);
    }
  }

  private turnOf(turn: number): TurnModel {
    const id = `turn${turn}`;
    if (!this.items.has(id)) {
      this.items.set(id, {
        kind: 'turn',
        id,
        turn,
        status: 'running',
        start: this.end,
        text: '',
        reasoning: '',
        messages: [...this.history],
      });
    }
    return this.items.get(id) as TurnModel;
  }
}

function applyToCall(call: CallModel, event: RunEvent): void {
  const { type, at } = event;
  if (type === 'expanded')
    Object.assign(call, { isExpanded: event.elements !== undefined, dependsOn: event.dependsOn });
  if (type === 'call_started')
    Object.assign(call, { status: 'running', start: call.start ?? event.startedAt ?? at, args: event.args });
  if (type === 'progress') call.progress = event.data;
  if (type === 'retrying') call.retries.push({ at, delayMs: event.delayMs, message: event.error?.message });
  if (type === 'call_parked' && event.on !== 'approval') Object.assign(call, { status: 'waiting', args: event.args });
  else if (type === 'call_parked')
    Object.assign(call, { status: 'awaiting_approval', parkedAt: at, args: event.args, needsOther: event.needsOther });
  if (type === 'decided') {
    const decision = `${event.approve ? 'approved' : 'denied'}${event.by === undefined ? ', expired' : ` by ${event.by}`}`;
    Object.assign(call, { status: 'waiting', decidedAt: at, decision });
  }
  if (type === 'call_settled') Object.assign(call, event.outcome, { end: event.endedAt ?? at, args: event.args });
  if (type === 'joined') Object.assign(call, event.outcome, { end: at });
}

export function titleOf(item: Item): string {
  if (item.kind === 'turn') return `Model, turn ${item.turn}`;
  const { undoes, step = undoes && 'undo', tool, element } = item;
  return `${step ? `${step}: ` : ''}${tool}${element ? ` [${element.index}]` : ''}`;
}

/** The chain of model turns and calls that decided how long the run took. */
export function criticalPath(run: RunModel): Set<string> {
  const path = new Set(run.turns.map(({ id }) => id));
  const { calls } = run;
  const members = Map.groupBy(calls, ({ id, element }) => element?.of ?? id);
  const latestOf = (all: CallModel[]): CallModel | undefined =>
    all.reduce<CallModel | undefined>(
      (latest, call) => (call.end !== undefined && call.end >= (latest?.end ?? 0) ? call : latest),
      undefined,
    );

  for (const [turn, ofTurn] of Map.groupBy(calls, (call) => call.turn)) {
    for (let call = latestOf(ofTurn); call && !path.has(call.id);) {
      path.add(call.id);
      const group = call.element && (run.items.get(call.element.of) as CallModel);
      const before = [...call.dependsOn, ...(group?.dependsOn ?? [])].flatMap(
        (id) => members.get(id) ?? (run.items.get(id) as CallModel),
      );
      call = latestOf(before.filter((other) => other.turn === turn));
    }
  }
  return path;
}
