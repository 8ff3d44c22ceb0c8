import {
  Controller,
  Get,
  HttpStatus,
  Inject,
  NotFoundException,
  Post,
  Req,
  Res,
  type Type,
  UseGuards,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { lastValueFrom, type Observable, tap } from 'rxjs';
import type { RunEvent } from '../core/events.js';
import type { Plan } from '../graph/plan-syntax.js';
import { checkRunOptions, type RunOptions } from '../loop/options.js';
import { OrchestratorService } from '../loop/orchestrator.service.js';
import { ToolRegistry } from '../tools/tool.registry.js';
import { eventView, runView } from './client-view.js';
import { Exchange, type HttpRequest, type HttpResponse } from './exchange.js';
import { answerFailure, refuse } from './failures.js';
import { HTTP_OPTIONS, type HttpOptions } from './http-options.js';
import { readRunRequest } from './run-request.js';

/** The routes write their own responses, so that an application's response envelope does not change their format. */
@Controller()
class OrchestratorRoutes {
  constructor(
    private readonly orchestrator: OrchestratorService,
    private readonly registry: ToolRegistry,
    private readonly host: HttpAdapterHost,
    @Inject(HTTP_OPTIONS) private readonly http: HttpOptions,
  ) {}

  @Post('runs')
  run(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    const { expose = false } = this.http;
    return this.serveRun(request, response, expose, (options) =>
      this.orchestrator.stream(readRunRequest(request.body), options),
    );
  }

  @Post('plans')
  runPlan(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    if (!this.http.plans) throw new NotFoundException();
    return this.serveRun(request, response, true, (options) =>
      this.orchestrator.streamPlan(request.body as Plan, options),
    );
  }

  private async serveRun(
    request: HttpRequest,
    response: HttpResponse,
    expose: boolean,
    start: (options: RunOptions) => Observable<RunEvent>,
  ): Promise<void> {
    const exchange = new Exchange(this.host.httpAdapter, response);
    // A form is what another site can make a browser post, with the user's cookies.
    if (!/^application\/json\b/i.test(request.headers['content-type'] ?? '')) {
      return refuse(
        exchange,
        HttpStatus.UNSUPPORTED_MEDIA_TYPE,
        'invalid_input',
        'Send Content-Type: application/json.',
      );
    }
    const wantsEvents = request.headers.accept?.includes('text/event-stream');
    const writes = new Set<string>();
    let writeHasStarted = false;

    const onEvent = (event: RunEvent): void => {
      if (event.type === 'call_planned' && event.effect !== 'read') writes.add(event.id);
      if (event.type === 'call_started' && writes.has(event.id)) writeHasStarted = true;
      const view = wantsEvents && eventView(event, expose);
      if (view) exchange.event(event.type, view);
    };
    try {
      const options = await this.optionsFor(request);
      const signal = options.signal ? AbortSignal.any([options.signal, exchange.dropped]) : exchange.dropped;
      const last = await lastValueFrom(start({ ...options, signal }).pipe(tap(onEvent)));
      if (!wantsEvents && last.type === 'ended') exchange.json(HttpStatus.OK, runView(last.run, expose));
    } catch (error) {
      answerFailure(exchange, error, writeHasStarted, expose);
    } finally {
      if (exchange.isStreaming) exchange.endStream();
    }
  }

  @Get('tools')
  async tools(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    const tools = this.registry.list(await this.optionsFor(request));
    new Exchange(this.host.httpAdapter, response).json(HttpStatus.OK, { tools });
  }

  private async optionsFor(request: HttpRequest): Promise<RunOptions> {
    const user = this.http.user ? await this.http.user(request) : request.user;
    const options = this.http.options ? await this.http.options(request) : {};
    checkRunOptions(options, 'The result of http.options()');
    return { request, ...options, user: options.user ?? user ?? undefined };
  }
}

/** A class of its own for each module, since Nest keeps the path and the guards on the class. */
export function createController({ path = 'orchestrator', guards = [] }: HttpOptions): Type {
  @Controller(path)
  @UseGuards(...guards)
  class OrchestratorController extends OrchestratorRoutes {}
  return OrchestratorController;
}
