import { Delete, Get, HttpStatus, Inject, Patch, Post } from '@nestjs/common';
import { Approvals } from '../features/approval/approvals.js';
import { ConversationList } from '../features/conversation/conversation-list.js';
import { RunLists } from '../host/run-lists.js';
import { InputError, RefusalError } from '../types/errors.js';
import { isOpen } from '../types/run.js';
import { messagesView, runView } from './client-view.js';
import { runFormat } from './formats/run-events.js';
import { uiMessagesOf } from './formats/ui-history.js';
import { OBJECTS, Route, Routes, TEXT } from './route.decorator.js';
import type { RouteContext } from './run-responder.js';

/** These routes always exist, since with `forRootAsync` the store is known only after they are made. */
export class StoreRoutes extends Routes {
  @Inject() private readonly lists!: RunLists;
  @Inject() private readonly approvalLists!: Approvals;
  @Inject() private readonly conversationList!: ConversationList;

  override check(): void {
    if (!this.access.isConfigured)
      throw new RefusalError('not_found', 'This route needs a store, and none is configured.');
  }

  @Route(Get, 'runs', "List the caller's latest runs")
  async list(context: RouteContext): Promise<void> {
    const [before, status, search] = ['before', 'status', 'search'].map((name) => context.query(name));
    const { entries, next } = await this.lists.runsOf(context.asker, { before, status, search });
    context.json({ runs: entries, next });
  }

  @Route(Get, 'runs/:id', 'Read a run')
  async get(context: RouteContext): Promise<void> {
    context.json(runView(await this.stored.get(context.id, context.user), context.expose));
  }

  @Route(Get, 'runs/:id/events', "Follow a run's events")
  async events(context: RouteContext): Promise<void> {
    const { id, user, request, exchange } = context;
    const last = String(request.headers['last-event-id'] || 0);
    if (!/^\d{1,15}$/.test(last)) throw new InputError('Last-Event-ID must be the id of an event of this run.');
    if (isOpen(await this.stored.headerFor(id, context.asker))) exchange.startStream();
    await context.deliver(this.stored.watch(id, user, Number(last)), runFormat(context.detail, true));
    // This tells a browser's EventSource to stop reconnecting.
    if (!exchange.isAnswered) exchange.send(HttpStatus.NO_CONTENT, undefined);
  }

  @Route(
    Post,
    'runs/:id/resume',
    'Decide on calls that wait, or answer client tools',
    {
      decisions: OBJECTS,
      results: OBJECTS,
    },
    { isAnyEnough: true },
  )
  resume(context: RouteContext): Promise<void> {
    return context.deliver(context.resume(this.resumes, context.id, context.request.body ?? {}));
  }

  @Route(Post, 'runs/:id/cancel', 'Cancel a run')
  async cancel(context: RouteContext): Promise<void> {
    context.json(runView(await this.stored.cancel(context.id, context.user), context.expose));
  }

  @Route(Get, 'approvals', 'List the calls that the caller can decide on')
  async approvals(context: RouteContext): Promise<void> {
    context.json({ approvals: await this.approvalLists.listFor(context.asker) });
  }

  @Route(Get, 'decisions', "List the caller's past decisions")
  async decisions(context: RouteContext): Promise<void> {
    const { entries, next } = await this.approvalLists.decisionsOf(context.asker, context.query('before'));
    context.json({ decisions: entries, next });
  }

  @Route(Get, 'conversations', "List the caller's conversations")
  async listConversations(context: RouteContext): Promise<void> {
    const limit = context.query('limit');
    if (limit !== undefined && !/^[1-9]\d{0,2}$/.test(limit))
      throw new InputError('"limit" must be a whole number from 1 to 999.');
    const { entries, next } = await this.conversationList.page(context.user, {
      limit: Number(limit) || undefined,
      before: context.query('before'),
    });
    context.json({ conversations: entries, next });
  }

  @Route(Patch, 'conversations/:id', 'Rename a conversation', { title: TEXT })
  async renameConversation(context: RouteContext): Promise<void> {
    await this.conversationList.rename(context.id, context.field('title'), context.user);
    context.exchange.send(HttpStatus.NO_CONTENT, undefined);
  }

  @Route(Delete, 'conversations/:id', 'Delete a conversation')
  async deleteConversation(context: RouteContext): Promise<void> {
    await this.conversationList.delete(context.id, context.user);
    context.exchange.send(HttpStatus.NO_CONTENT, undefined);
  }

  @Route(Get, 'chat/:id', "Read a conversation as useChat's messages")
  async chat(context: RouteContext): Promise<void> {
    const messages: object[] = [];
    let runId: string | undefined;
    for await (const { state, isRewound } of this.conversations.statesOf(context.id, context.user)) {
      messages.push(...uiMessagesOf(state, context.expose).filter(({ role }) => !isRewound || role !== 'user'));
      if (state.status === 'running') runId = state.id;
    }
    context.json({ messages, runId });
  }

  @Route(Get, 'conversations/:id', 'Read a conversation')
  async conversation(context: RouteContext): Promise<void> {
    const { id, messages, runs } = await this.conversations.read(context.id, context.user);
    context.json({ id, messages: messagesView(messages, context.expose), runs });
  }
}
