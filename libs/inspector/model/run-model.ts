import type { ClientRun, InspectorEvent, LimitName, RunStatus, Unresolved, Usage } from '../library.js';
import { changeFor } from './call-events.js';
import type { CallModel, Item, TurnModel } from './items.js';

type RunEvent = Exclude<InspectorEvent, { type: 'error' }>;
type EventOf<Type> = Extract<RunEvent, { type: Type }>;

/** The server's clock minus ours, so that open bars grow correctly. */
export const clock = { skew: 0 };

/** A run as the page shows it, folded from its events. */
export class RunModel {
  id = '';
  status: RunStatus = 'running';
  ownerId?: string;
  tenant?: string;
  assistant?: string;
  question = '';
  plan?: unknown;
  output?: unknown;
  error?: string;
  limit?: LimitName;
  unresolved: Unresolved[] = [];
  /** Grows with each change, so that a drawing can be kept until the next. */
  version = 0;
  start = 0;
  end = 0;
  readonly items = new Map<string, Item>();
  readonly turns: TurnModel[] = [];
  /** Its connection is gone, and there is no store to ask. */
  isLost = false;
  private text = '';
  /** The server's total, which has requests that are no turn. */
  private total?: Usage;
  private readonly history: unknown[] = [];
  /** The messages that its owner has added, which its model is yet to see. */
  private readonly unseen: unknown[] = [];
  readonly added: string[] = [];

  /** `prefix` begins the ids of a child run's items. */
  constructor(private readonly prefix = '') {}

  get isOpen(): boolean {
    return this.status === 'running' || this.status === 'awaiting_approval' || this.status === 'waiting';
  }

  get now(): number {
    return this.status === 'running' && !this.isLost ? Math.max(this.end, Date.now() + clock.skew) : this.end;
  }

  get answer(): string {
    return this.text || (this.isOpen ? (this.turns.at(-1)?.text ?? '') : '');
  }

  get calls(): CallModel[] {
    return [...this.items.values()].filter((item): item is CallModel => item.kind === 'call' && !item.isExpanded);
  }

  get usage(): Pick<Usage, 'inputTokens' | 'outputTokens' | 'cost'> {
    const sum = (field: keyof Usage): number => this.turns.reduce((all, { usage }) => all + (usage?.[field] ?? 0), 0);
    return (
      this.total ?? {
        inputTokens: sum('inputTokens'),
        outputTokens: sum('outputTokens'),
        cost: sum('cost') || undefined,
      }
    );
  }

  /** This run, and those of its sub-assistants. */
  get tree(): RunModel[] {
    return [this, ...this.calls.flatMap(({ child }) => child?.tree ?? [])];
  }

  /** A child's `id` is its root's. */
  get ownId(): string {
    return this.prefix ? `${this.id}~${this.prefix.slice(0, -1)}` : this.id;
  }

  callOf(id: string | undefined): CallModel | undefined {
    const item = this.items.get(id ?? '');
    return item?.kind === 'call' ? item : undefined;
  }

  apply(event: RunEvent): void {
    this.version++;
    this.id ||= event.runId ?? '';
    this.start ||= event.at;
    if (event.type === 'call_planned' || event.type === 'early_start') this.addCall(event);
    else if (event.type === 'child_event') {
      const call = this.callOf(event.id)!;
      // Its links lead to the page of the root.
      call.child ??= Object.assign(new RunModel(`${event.id}~`), { id: this.id });
      call.child.apply(event.event as RunEvent);
      if (call.child.status === 'running' && call.end === undefined) call.status = 'running';
    } else if ('id' in event) {
      const call = this.callOf(event.id);
      if (call) Object.assign(call, changeFor(call, event));
      const undone = call?.status === 'ok' && this.callOf(call.undoes);
      if (undone) undone.isUndone = true;
    } else this.applyToRun(event);
    this.end = Math.max(this.end, event.at);
  }

  /** The server's own account, which also has what was settled after the run's last event. */
  take({ status, text, output, limit, unresolved, usage, calls }: ClientRun): void {
    this.version++;
    Object.assign(this, { status, text, output, limit, unresolved, total: usage });
    for (const call of calls) {
      const known = this.callOf(call.id);
      if (known)
        Object.assign(known, { status: call.status, result: call.result, error: call.error, isUndone: call.undone });
    }
  }

  lose(): void {
    this.isLost = true;
    this.version++;
    for (const item of this.items.values())
      if (item.end === undefined)
        Object.assign(item, { status: item.kind === 'turn' ? 'stopped' : 'unknown', end: this.end });
  }

  private addCall(event: EventOf<'call_planned' | 'early_start'>): void {
    const { id, tool, at } = event;
    const turn = this.turns.at(-1);
    const call = { kind: 'call' as const, id, tool, plannedAt: at, retries: [] };
    if (event.type === 'early_start') {
      this.items.set(id, {
        ...call,
        turn: turn?.turn ?? 1,
        status: 'started_early',
        start: at,
        dependsOn: [],
        args: event.args,
      });
      return;
    }
    const { step, effect, workflow, undoes, element, dependsOn } = event;
    const parent = this.callOf(workflow);
    if (parent && parent.start === undefined) Object.assign(parent, { status: 'under_way', start: at });
    const place = { turn: event.turn, step, effect, workflow, undoes, element, dependsOn };
    this.items.set(id, { ...call, ...place, status: 'queued', written: turn?.written?.[id] });
  }

  private applyToRun(event: Exclude<RunEvent, { id: string }>): void {
    const { at } = event;
    switch (event.type) {
      case 'started': {
        const { input, plan, assistant, ownerId, tenant } = event;
        const content = input.at(-1)?.content ?? '';
        this.history.push(...input);
        const question = typeof content === 'string' ? content : content.map(({ text }) => text ?? '[file]').join('\n');
        Object.assign(this, { question, plan, assistant, ownerId, tenant });
        break;
      }
      case 'asking':
        this.turnOf(event.turn).start = at;
        break;
      case 'model_tried': {
        const { tries } = this.writingTurn();
        if ('body' in event) tries.push({ model: event.model, body: event.body });
        else if (tries.length > 0) tries.at(-1)!.error = event.error;
        break;
      }
      case 'message_added':
        this.added.push(event.text);
        this.unseen.push({ role: 'user', content: event.text });
        break;
      case 'text_delta':
      case 'reasoning_delta':
        this.writingTurn(at)[event.type === 'text_delta' ? 'text' : 'reasoning'] += event.text;
        break;
      case 'writing_calls':
        this.writingTurn(at);
        break;
      case 'text_withdrawn':
        Object.assign(this.writingTurn(at), { text: '', reasoning: '' });
        this.dropEarlyReads();
        break;
      case 'replied': {
        const { text, message: reply, usage, written } = event;
        const turn = this.turnOf(event.turn);
        if (turn.status === 'ok') this.takeOwnAnswer(text, at);
        else Object.assign(turn, { status: 'ok', end: at, text, reply, usage, written });
        this.history.push(reply);
        break;
      }
      case 'answered':
        this.history.push(...event.messages);
        this.dropEarlyReads();
        break;
      case 'resumed':
        Object.assign(this, { status: 'running', total: undefined, text: '' });
        // A turn that its process did not finish is asked again.
        for (const turn of this.turns) if (turn.status === 'running') Object.assign(turn, { text: '', reasoning: '' });
        break;
      case 'paused':
      case 'ended':
        this.close(event);
    }
  }

  /** A tool or the library has worded the answer, so the text that began a turn was no model's. */
  private takeOwnAnswer(text: string, at: number): void {
    const last = this.turns.at(-1)!;
    this.text = text;
    if (last.status !== 'running') return;
    if (last.tries.length > 0) Object.assign(last, { status: 'failed', end: at, text: '' });
    else this.items.delete(this.turns.pop()!.id);
  }

  private close(event: EventOf<'paused' | 'ended'>): void {
    const error = event.type === 'ended' && event.status !== 'cancelled' ? event.error : undefined;
    // A stored run has no event for the start of a turn.
    if (error?.code.startsWith('model_')) this.writingTurn();
    for (const turn of this.turns)
      if (turn.status === 'running') Object.assign(turn, { status: error ? 'failed' : 'stopped', end: event.at });
    this.dropEarlyReads();
    this.error = error?.message;
    this.take(event.run);
  }

  /** Those that the finished reply does not hold. */
  private dropEarlyReads(): void {
    for (const { id, status } of this.items.values()) if (status === 'started_early') this.items.delete(id);
  }

  /** The turn that has not replied yet. A page that comes in the middle of it has missed its start. */
  private writingTurn(firstTokenAt?: number): TurnModel {
    const latest = this.turns.at(-1);
    const turn = latest?.status === 'running' ? latest : this.turnOf((latest?.turn ?? 0) + 1);
    turn.firstTokenAt ??= firstTokenAt;
    return turn;
  }

  private turnOf(turn: number): TurnModel {
    const id = `${this.prefix}turn${turn}`;
    if (!this.items.has(id)) {
      this.history.push(...this.unseen.splice(0));
      const messages = [...this.history];
      this.turns.push({
        kind: 'turn',
        id,
        turn,
        status: 'running',
        start: this.end,
        text: '',
        reasoning: '',
        messages,
        tries: [],
      });
      this.items.set(id, this.turns.at(-1)!);
    }
    return this.items.get(id) as TurnModel;
  }
}
