import { Controller, Get, HttpStatus, Post, Req, Res } from '@nestjs/common';
import { InputError, RefusalError } from '../core/errors.js';
import type { Decision } from '../core/run.js';
import { isOpen } from '../core/store.js';
import { StoreAccess } from '../durable/store-access.js';
import { OrchestratorService } from '../service/orchestrator.service.js';
import { messagesView, runView } from './client-view.js';
import { Documented, OBJECTS } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { runFormat } from './formats/run-events.js';
import { RunResponder, type Visit } from './run-responder.js';

/** These routes always exist, since with `forRootAsync` the store is known only after they are made. */
@Controller()
export class StoreRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly orchestrator: OrchestratorService,
    private readonly access: StoreAccess,
  ) {}

  @Get('runs')
  @Documented("List the caller's latest runs")
  list(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit) =>
      visit.json({ runs: await this.orchestrator.listRuns(visit) }),
    );
  }

  @Get('runs/:id')
  @Documented('Read a run', { hasId: true })
  get(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit, id) =>
      visit.json(runView(await this.orchestrator.get(id, visit), visit.expose)),
    );
  }

  @Get('runs/:id/events')
  @Documented("Follow a run's events", { hasId: true })
  events(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit, id) => {
      const last = String(request.headers['last-event-id'] || 0);
      if (!/^\d{1,15}$/.test(last)) throw new InputError('Last-Event-ID must be the id of an event of this run.');
      const run = await this.orchestrator.get(id, visit);
      if (isOpen(run)) visit.exchange.startStream();
      await visit.deliver(
        this.orchestrator.watch(id, { user: visit.user, after: Number(last) }),
        runFormat(visit.detail, true),
      );
      // This tells a browser's EventSource to stop reconnecting.
      if (!visit.exchange.isAnswered) visit.exchange.send(HttpStatus.NO_CONTENT, undefined);
    });
  }

  @Post('runs/:id/resume')
  @Documented('Decide on calls that wait', { hasId: true, body: { decisions: OBJECTS } })
  resume(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, (visit, id) => {
      const decisions = (request.body as { decisions: Decision[] } | undefined)?.decisions ?? [];
      return visit.deliver(
        this.orchestrator.streamResume(id, { user: visit.user, decisions, model: visit.options.model }),
      );
    });
  }

  @Post('runs/:id/cancel')
  @Documented('Cancel a run', { hasId: true })
  cancel(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit, id) =>
      visit.json(runView(await this.orchestrator.cancel(id, visit), visit.expose)),
    );
  }

  @Get('approvals')
  @Documented('List the calls that the caller can decide on')
  approvals(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit) =>
      visit.json({ approvals: await this.orchestrator.listApprovals(visit) }),
    );
  }

  @Get('conversations/:id')
  @Documented('Read a conversation', { hasId: true })
  conversation(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.handle(request, response, async (visit, id) => {
      const { messages, runs } = await this.orchestrator.getConversation(id, visit);
      visit.json({ id, messages: messagesView(messages, visit.expose), runs });
    });
  }

  private handle(
    request: HttpRequest,
    response: HttpResponse,
    route: (visit: Visit, id: string) => Promise<void>,
  ): Promise<void> {
    return this.responder.handle(request, response, (visit) => {
      if (!this.access.isConfigured)
        throw new RefusalError('not_found', 'This route needs a store, and none is configured.');
      return route(visit, request.params.id ?? '');
    });
  }
}
