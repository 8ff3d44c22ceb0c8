import { getJson, has, readEvents } from './api.js';
import { RunModel } from './run-model.js';

export interface Approval {
  runId: string;
  callId: string;
  ownerId: string;
  tool: string;
  args: object;
  preview?: unknown;
  mayRepeat?: boolean;
}

export interface PastRun {
  id: string;
  status: string;
  startedAt: number;
  question: string;
}

const newId = (): string => `inspector-${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;

/** All that the page knows, and what it can ask of the server. */
export class Session {
  chat: RunModel[] = [];
  shown?: RunModel;
  selected?: string;
  approvals: Approval[] = [];
  past: PastRun[] = [];
  error = '';
  /** Set while a run that this page started is going. */
  working?: AbortController;
  private following?: AbortController;
  private conversationId = newId();

  constructor(private readonly onChange: () => void) {}

  change(fields: Partial<Pick<Session, 'shown' | 'selected' | 'error' | 'chat'>>): void {
    Object.assign(this, fields);
    this.onChange();
  }

  newChat(): void {
    this.conversationId = newId();
    this.change({ chat: [], shown: undefined, error: '' });
  }

  /** Resolves with false if no run started. */
  ask(question: string): Promise<boolean> {
    const said = this.chat
      .filter(({ text }) => text)
      .flatMap((run) => [
        { role: 'user', content: run.question },
        { role: 'assistant', content: run.text },
      ]);
    const body = has('store')
      ? { input: question, conversationId: this.conversationId }
      : { input: [...said, { role: 'user', content: question }] };
    return this.start('/runs', JSON.stringify(body), true);
  }

  runPlan(text: string): Promise<boolean> {
    return this.start('/plans', text, false);
  }

  async open(id: string): Promise<RunModel> {
    this.following?.abort();
    const { signal } = (this.following = new AbortController());
    const run = new RunModel();
    this.change({ chat: this.chat.map((other) => (other.id === id ? run : other)), shown: run, selected: undefined });
    await this.read(run, `/runs/${id}/events`, undefined, signal);
    return run;
  }

  async decide({ runId, callId }: Approval, approve: boolean): Promise<void> {
    this.approvals = this.approvals.filter((other) => other.runId !== runId || other.callId !== callId);
    const run = this.shown?.id === runId && this.shown.status !== 'running' ? this.shown : await this.open(runId);
    await this.read(
      run,
      `/runs/${runId}/resume`,
      JSON.stringify({ decisions: [{ callId, approve }] }),
      new AbortController().signal,
    );
  }

  async refresh(): Promise<void> {
    if (!has('store')) return;
    try {
      [{ approvals: this.approvals }, { runs: this.past }] = await Promise.all([
        getJson<{ approvals: Approval[] }>('/approvals'),
        getJson<{ runs: PastRun[] }>('/runs'),
      ]);
    } catch {
      // The next poll may work, and an action of the user's shows its own error.
    }
    // Someone else may have decided meanwhile.
    const stored = this.past.find(({ id }) => id === this.shown?.id);
    if (stored && /^(?:awaiting_approval|waiting)$/.test(this.shown!.status) && stored.status !== this.shown!.status)
      void this.open(stored.id);
    this.onChange();
  }

  private async start(path: string, body: string, isChat: boolean): Promise<boolean> {
    const run = new RunModel();
    const { signal } = (this.working = new AbortController());
    const before = { chat: this.chat, shown: this.shown };
    this.change({ chat: isChat ? [...this.chat, run] : this.chat, shown: run, selected: undefined });
    await this.read(run, path, body, signal);
    this.working = undefined;
    this.change(run.id ? {} : before);
    return run.id !== '';
  }

  private async read(run: RunModel, path: string, body: string | undefined, signal: AbortSignal): Promise<void> {
    this.change({ error: '' });
    try {
      await readEvents(path, body, signal, (event) => {
        run.apply(event);
        this.onChange();
      });
    } catch (error) {
      if (!signal.aborted) this.error = (error as Error).message;
    }
    if (run.status === 'running') run.stop(signal.aborted && body ? 'cancelled' : 'disconnected');
    this.onChange();
    void this.refresh();
  }
}
