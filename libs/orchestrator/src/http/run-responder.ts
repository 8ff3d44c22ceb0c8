import { HttpStatus, Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { fromEvent, type Observable, takeUntil } from 'rxjs';
import type { RunEvent } from '../core/events.js';
import type { Run } from '../core/run.js';
import { checkRunOptions, type RunOptions } from '../loop/options.js';
import { eventView, runView } from './client-view.js';
import { Exchange, type HttpRequest, type HttpResponse } from './exchange.js';
import { describeFailure, UnsupportedBody } from './failures.js';
import { HTTP_OPTIONS, type HttpOptions } from './http-options.js';

/** One request, with the run options that it is entitled to. */
export class Visit {
  /** A client that repeats the request could repeat a side effect. */
  mayHaveWritten = false;
  private readonly writes = new Set<string>();

  constructor(
    readonly exchange: Exchange,
    readonly options: RunOptions,
    public expose: boolean,
  ) {}

  get user(): NonNullable<RunOptions['user']> {
    return this.options.user!;
  }

  /** The options for a run that ends if the client goes away. */
  get foreground(): RunOptions {
    const { signal } = this.options;
    return {
      ...this.options,
      signal: signal ? AbortSignal.any([signal, this.exchange.dropped]) : this.exchange.dropped,
    };
  }

  json(body: object, status = HttpStatus.OK): void {
    this.exchange.json(status, body);
  }

  /** Passes each event to `write`, and resolves with the run that the last one holds. */
  async consume(events$: Observable<RunEvent>, write?: (event: RunEvent) => void): Promise<Run | undefined> {
    let run: Run | undefined;
    await events$.pipe(takeUntil(fromEvent(this.exchange.dropped, 'abort'))).forEach((event) => {
      if (event.type === 'call_planned' && event.effect !== 'read') this.writes.add(event.id);
      if (event.type === 'resumed' || (event.type === 'call_started' && this.writes.has(event.id)))
        this.mayHaveWritten = true;
      if ('run' in event) run = event.run;
      write?.(event);
    });
    return run;
  }

  /** Answers with the run, or with its events if the client asks for them. */
  async run(events$: Observable<RunEvent>): Promise<void> {
    if (this.exchange.wantsEvents) return this.events(events$);
    const run = await this.consume(events$);
    if (run) this.json(runView(run, this.expose));
  }

  async events(events$: Observable<RunEvent>): Promise<void> {
    await this.consume(events$, (event) => {
      const view = eventView(event, this.expose);
      if (view) this.exchange.event(view, event.type, event.seq);
    });
  }
}

/** What all routes share. They write their own responses, so that an application's envelope does not change the format. */
@Injectable()
export class RunResponder {
  constructor(
    private readonly host: HttpAdapterHost,
    @Inject(HTTP_OPTIONS) private readonly http: HttpOptions,
  ) {}

  async handle(
    request: HttpRequest,
    response: HttpResponse,
    route: (visit: Visit) => Promise<void> | void,
  ): Promise<void> {
    const exchange = new Exchange(this.host.httpAdapter, request, response);
    const visit = new Visit(exchange, await this.optionsFor(request), this.http.expose ?? false);
    try {
      // A form is what another site can make a browser post, with the user's cookies.
      const type = request.headers['content-type'];
      if (request.method === 'POST' && type !== undefined && !/^application\/json\b/i.test(type))
        throw new UnsupportedBody();
      if (!exchange.dropped.aborted) await route(visit);
    } catch (error) {
      const { status, body, headers } = describeFailure(error, visit.mayHaveWritten, visit.expose);
      if (!exchange.isStreaming) exchange.json(status, body, headers);
      else if (exchange.lastEvent !== 'ended' || body.error.code.startsWith('store_'))
        exchange.event({ type: 'error', error: body.error }, 'error');
    } finally {
      if (exchange.isStreaming) exchange.endStream();
    }
  }

  private async optionsFor(request: HttpRequest): Promise<RunOptions> {
    const user = this.http.user ? await this.http.user(request) : request.user;
    const options = this.http.options ? await this.http.options(request) : {};
    checkRunOptions(options, 'The result of http.options()');
    return { request, ...options, user: options.user ?? user ?? undefined };
  }
}
