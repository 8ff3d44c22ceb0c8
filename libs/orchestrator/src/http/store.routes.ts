import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError, RefusalError } from '../core/errors.js';
import type { Decision } from '../core/run.js';
import { Approvals } from '../durable/approvals.js';
import { StoreAccess } from '../durable/store-access.js';
import { isOpen } from '../durable/store.js';
import { StoredRuns } from '../durable/stored-runs.js';
import { messagesView, runView } from './client-view.js';
import { Documented, OBJECTS } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { runFormat } from './formats/run-events.js';
import { type RouteContext, RunResponder } from './run-responder.js';

/** These routes always exist, since with `forRootAsync` the store is known only after they are made. */
@Controller()
export class StoreRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly stored: StoredRuns,
    private readonly pending: Approvals,
    private readonly access: StoreAccess,
  ) {}

  @Get('runs')
  @Documented("List the caller's latest runs")
  list(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context) =>
      context.json({ runs: await this.stored.recent(context.user) }),
    );
  }

  @Get('runs/:id')
  @Documented('Read a run', { hasId: true })
  get(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context, id) =>
      context.json(runView(await this.stored.get(id, context.user), context.expose)),
    );
  }

  @Get('runs/:id/events')
  @Documented("Follow a run's events", { hasId: true })
  events(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context, id) => {
      const last = String(request.headers['last-event-id'] || 0);
      if (!/^\d{1,15}$/.test(last)) throw new InputError('Last-Event-ID must be the id of an event of this run.');
      const run = await this.stored.get(id, context.user);
      if (isOpen(run)) context.exchange.startStream();
      await context.deliver(this.stored.watch(id, context.user, Number(last)), runFormat(context.detail, true));
      // This tells a browser's EventSource to stop reconnecting.
      if (!context.exchange.isAnswered) context.exchange.send(HttpStatus.NO_CONTENT, undefined);
    });
  }

  @Post('runs/:id/resume')
  @Documented('Decide on calls that wait', { hasId: true, body: { decisions: OBJECTS } })
  resume(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, (context, id) => {
      const decisions = (request.body as { decisions: Decision[] } | undefined)?.decisions ?? [];
      return context.deliver(context.resume(this.stored, id, decisions));
    });
  }

  @Post('runs/:id/cancel')
  @Documented('Cancel a run', { hasId: true })
  cancel(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context, id) =>
      context.json(runView(await this.stored.cancel(id, context.user), context.expose)),
    );
  }

  @Get('approvals')
  @Documented('List the calls that the caller can decide on')
  approvals(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context) =>
      context.json({ approvals: await this.pending.listFor(context.user) }),
    );
  }

  @Get('conversations/:id')
  @Documented('Read a conversation', { hasId: true })
  conversation(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (context, id) => {
      const { messages, runs } = await this.stored.conversation(id, context.user);
      context.json({ id, messages: messagesView(messages, context.expose), runs });
    });
  }

  private handle(
    request: HttpRequest,
    response: HttpResponse,
    route: (context: RouteContext, id: string) => Promise<void>,
  ): Promise<void> {
    return this.responder.handle(request, response, (context) => {
      if (!this.access.isConfigured)
        throw new RefusalError('not_found', 'This route needs a store, and none is configured.');
      return route(context, request.params.id ?? '');
    });
  }
}
