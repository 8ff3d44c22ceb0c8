import { redrawNow } from './redraw.js';
import { remembered } from './remembered.js';
import { knownFeed } from './feeds.js';
import { server, viewerKey } from './server.js';
import { newId, Starter } from './starter.js';

export interface Exchange {
  runId: string;
  question: string;
  answer: string;
}

interface Conversation {
  id: string;
  assistant?: string;
  exchanges: Exchange[];
  /** A message on its way, of which the server has not named the run yet. */
  unanswered?: string;
}

/** This tab's conversation, which outlasts a reload. */
export class Chat {
  readonly starter = new Starter('/runs');
  private readonly saved = remembered<Conversation>('sessionStorage', `chat of ${viewerKey()}`);
  private conversation: Conversation = this.saved.get() ?? { id: newId(), exchanges: [] };

  constructor() {
    const { assistant } = this.conversation;
    if (assistant !== undefined && server.setup!.assistants.includes(assistant)) server.assistant = assistant;
    if (this.draft && server.setup!.keepsRuns)
      this.starter.error = 'This message may have been sent. Send it again unchanged, and it will not run twice.';
    addEventListener('pagehide', () => this.save());
  }

  get exchanges(): Exchange[] {
    const { exchanges } = this.conversation;
    for (const exchange of exchanges) {
      const { run } = knownFeed(exchange.runId) ?? {};
      if (run?.start) exchange.answer = run.answer;
    }
    return exchanges;
  }

  get draft(): string {
    return this.conversation.unanswered ?? '';
  }

  get isAnswering(): boolean {
    return this.starter.isBusy || !!knownFeed(this.exchanges.at(-1)?.runId)?.isGoing;
  }

  startOver(): void {
    this.conversation = { id: newId(), assistant: server.assistant, exchanges: [] };
    this.starter.error = undefined;
    this.save();
  }

  /** False if no run started. */
  async ask(question: string): Promise<boolean> {
    const { conversation } = this;
    const said = this.exchanges.flatMap(({ question: content, answer }) =>
      answer
        ? [
            { role: 'user', content },
            { role: 'assistant', content: answer },
          ]
        : [],
    );
    const body = server.setup!.keepsRuns
      ? { input: question, conversationId: conversation.id }
      : { input: [...said, { role: 'user', content: question }] };
    conversation.unanswered = question;
    this.save();
    const runId = await this.starter.start(JSON.stringify({ ...body, assistant: server.assistant }));
    if (runId) conversation.unanswered = undefined;
    if (runId && conversation.exchanges.at(-1)?.runId !== runId)
      conversation.exchanges.push({ runId, question, answer: '' });
    this.save();
    redrawNow();
    return runId !== undefined;
  }

  private save(): void {
    this.saved.set({ ...this.conversation, exchanges: this.exchanges });
  }
}
