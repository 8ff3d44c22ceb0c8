import { hash } from 'node:crypto';
import { HttpStatus, Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { ClientRequest } from '../features/retries/client-request.js';
import type { ResumeOptions, Resumes } from '../features/waiting/resumes.js';
import { maxWaitOf } from '../policies/policy.js';
import { checkRunOptions, type RunDefaults, type RunOptions } from '../run/settings/options.js';
import { type Asker, Owners } from '../run/settings/owners.js';
import type { RunEvent } from '../run/state/events.js';
import type { Twin } from '../run/state/facts.js';
import { StoreAccess } from '../store/store-access.js';
import { InputError, RefusalError } from '../types/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { isObject } from '../util/json.js';
import { StopSignal, within } from '../util/stop-signal.js';
import { orUndefined } from '../util/text.js';
import { ClientAssistants } from './client-assistants.js';
import { deliver, type Format } from './deliver.js';
import { Exchange, type HttpRequest, type HttpResponse } from './exchange.js';
import { describeFailure, UnsupportedBody } from './failures.js';
import { type Detail, runFormat } from './formats/run-events.js';
import { HTTP_OPTIONS, type HttpOptions } from './http-options.js';
import { type InspectorOptions, inspectorOptionsOf } from './inspector/inspector-options.js';

/** One request, with the run options and the detail that it is entitled to. */
export class RouteContext {
  constructor(
    readonly request: HttpRequest,
    readonly exchange: Exchange,
    readonly options: RunOptions,
    readonly asker: Asker,
    public detail: Detail,
    private readonly assistants: ClientAssistants,
  ) {}

  get user(): NonNullable<RunOptions['user']> {
    return this.options.user!;
  }

  /** The `:id` of the route's path. */
  get id(): string {
    return this.request.params.id ?? '';
  }

  query(name: string): string | undefined {
    const value = this.request.query?.[name];
    if (value !== undefined && typeof value !== 'string')
      throw new InputError(`"${name}" must be given once, as text.`);
    return value || undefined;
  }

  /** A field of the body. */
  field(name: string): unknown {
    return isObject(this.request.body) ? this.request.body[name] : undefined;
  }

  get expose(): boolean {
    return this.detail !== 'public';
  }

  /** The assistants that this client may choose among. */
  get choices(): readonly string[] {
    return this.assistants.choicesFor(this.options);
  }

  /** The options for a run that this request starts. `asked` is the assistant that the client names. */
  forNewRun(asked?: unknown): RunOptions {
    const idempotencyKey = this.request.headers['idempotency-key'] as string | undefined;
    const assistant = this.assistants.pick(this.options, asked);
    return { idempotencyKey, ...this.options, ...(assistant !== undefined && { assistant }) };
  }

  /** This request, as one of which equal ones may come. `body` is what they must share, beside the owner and the address. */
  asClient(route: string, body: unknown = this.request.body): ClientRequest & { twin: Twin } {
    // The official OpenAI clients count their retries.
    const retries = Number.parseInt(String(this.request.headers['x-stainless-retry-count']));
    const is = retries > 0 ? 'retry' : retries === 0 ? 'first try' : undefined;
    return { route, twin: { digest: this.digestOf(body), is }, isConnected: () => !this.exchange.dropped.aborted };
  }

  digestOf(asked: unknown): string {
    const text = orUndefined(() => JSON.stringify([this.asker.userId, this.asker.tenant, this.request.url, asked]));
    if (text === undefined) throw new InputError('The body is nested too deeply.');
    return hash('sha256', text, 'base64url');
  }

  /** Decides on a run's calls. If the run is the caller's own, what they may use now narrows it. */
  resume(
    resumes: Resumes,
    id: string,
    answers: Pick<ResumeOptions, 'decisions' | 'results'>,
    resendsOld = false,
  ): Observable<RunEvent> {
    const { options, user } = this;
    const limitOn = (runsOwn: string | undefined): string | undefined => this.assistants.limitOn(runsOwn, options);
    return resumes.stream(
      id,
      { ...options, user, decisions: answers.decisions, results: answers.results },
      { limitOn, resendsOld, isConnected: () => !this.exchange.dropped.aborted },
    );
  }

  json(body: object, status = HttpStatus.OK): void {
    this.exchange.send(status, body);
  }

  /** By default: the run as JSON, or its events if the client asks for them. */
  deliver(events$: Observable<RunEvent>, format?: Format): Promise<void> {
    const wantsEvents = this.request.headers.accept?.includes('text/event-stream') ?? false;
    return deliver(this.exchange, events$, format ?? runFormat(this.detail, wantsEvents), this.expose);
  }
}

/** What all routes share. They write their own responses, so that an application's envelope does not change the format. */
@Injectable()
export class RunResponder {
  constructor(
    @Inject(HTTP_OPTIONS) readonly http: HttpOptions,
    @Inject(ORCHESTRATOR_OPTIONS) private readonly defaults: RunDefaults,
    private readonly access: StoreAccess,
    readonly owners: Owners,
    private readonly assistants: ClientAssistants,
  ) {}

  async handle(
    request: HttpRequest,
    response: HttpResponse,
    route: (context: RouteContext) => Promise<void> | void,
  ): Promise<void> {
    const exchange = new Exchange(response);
    const isInspector = request.headers['x-inspector'] !== undefined && (await this.isAmong('allow', request));
    const options = await this.optionsFor(request);
    const detail = isInspector ? 'inspector' : this.http.expose ? 'exposed' : 'public';
    let context: RouteContext | undefined;
    try {
      context = new RouteContext(request, exchange, options, this.owners.of(options.user), detail, this.assistants);
      if (this.access.coordinator.role === 'worker')
        throw new RefusalError('not_found', 'This instance is only a worker. Send requests to another.');
      // A form is what another site can make a browser post, with the user's cookies.
      const type = request.headers['content-type'];
      if (request.method === 'POST' && type !== undefined && !/^application\/json\b/i.test(type))
        throw new UnsupportedBody();
      await route(context);
    } catch (error) {
      const { status, body, headers } = describeFailure(error, context?.expose ?? false);
      exchange.send(status, body, headers);
    }
  }

  get inspector(): Required<InspectorOptions> {
    return inspectorOptionsOf(this.http.inspector);
  }

  async isAmong(group: 'allow' | 'operator' | 'auditor', request: HttpRequest): Promise<boolean> {
    const who = this.inspector[group];
    return !!(typeof who === 'function' ? await this.inTime(who(request), 'http.inspector') : who);
  }

  private inTime<T>(answer: T | Promise<T>, what: string): T | Promise<T> {
    const isPending = typeof (answer as Promise<T> | undefined)?.then === 'function';
    return isPending ? within(answer, new StopSignal(), maxWaitOf(this.defaults), what) : answer;
  }

  private async optionsFor(request: HttpRequest): Promise<RunOptions> {
    const user = this.http.user ? await this.inTime(this.http.user(request), 'http.user') : request.user;
    const options = this.http.options ? await this.inTime(this.http.options(request), 'http.options') : {};
    checkRunOptions(options, 'The result of http.options()');
    return { request, ...options, user: options.user ?? user ?? undefined };
  }
}
