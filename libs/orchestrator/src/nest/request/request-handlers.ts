import { AsyncResource } from 'node:async_hooks';
import type { IncomingHttpHeaders } from 'node:http';
import { Injectable } from '@nestjs/common';
import { ApplicationConfig, ExternalContextCreator } from '@nestjs/core';
import { thrownByPipes } from '../../call/refusals.js';
import { clientStatusOf, isBusinessError, isNestException } from '../../policies/classify-error.js';
import type { HandledCall, Handler, MethodEntry } from '../../tools/tool.js';
import { EFFECTS } from '../../types/effects.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import { CallContexts } from '../call-contexts.js';
import { caughtTypesOf, isNamedBy } from '../filters.js';
import { SignIn } from '../sign-in.js';
import { enhancersOf, instanceIn, isSingleton } from '../tool-host.js';
import { Dispatcher, type Send } from './dispatcher.js';
import type { Exchange } from './exchange.js';
import { contextIdOf, pipedArguments, refuseIfOverruled } from './piped-arguments.js';
import type { Answer, Target } from './target.js';
import { exceptionOf, isSuccess, refusalOf, valueOf, warnIfUnreached } from './verdict.js';

/** The requests of one call. */
interface Requests {
  send: Send;
  /** The one that took the call through its guards. */
  first: Exchange;
  latest: Exchange;
  isProbe: boolean;
}

/** Makes a route or a resolver a tool's `Handler`, by which each attempt is a request. */
@Injectable()
export class RequestHandlers {
  private readonly requests = new WeakMap<HandledCall, Requests>();
  private readonly released = new WeakSet<HandledCall>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly signIn: SignIn,
    private readonly contexts: CallContexts,
    private readonly config: ApplicationConfig,
    private readonly creator: ExternalContextCreator,
  ) {}

  handlerFor(target: Target, headers: IncomingHttpHeaders | undefined): Handler {
    const filters = enhancersOf(target, NEST_KEYS.filters, this.config);
    const caughtTypes = (error: unknown): Function[] | undefined => caughtTypesOf(filters, error);
    return {
      inOwnContext: this.contexts.apartFromChat,
      needsUser: enhancersOf(target, NEST_KEYS.guards, this.config).length > 0,
      signsIn: this.signIn.makesHeaders,
      guard: (call) => this.admit(call, target, headers),
      release: (call) => this.release(call),
      pipedArguments: (call) => pipedArguments(this.requests.get(call)!.first, this.creator),
      provider: async (call) => ({
        instance: isSingleton(target.wrapper)
          ? target.wrapper.instance
          : await instanceIn(target.wrapper, contextIdOf(this.requests.get(call)!.first)),
      }),
      intercept: (call, entry) => this.attempt(call, entry, (error) => caughtTypes(error) !== undefined),
      filter: async (call, error) => {
        const types = caughtTypes(error);
        const isNamed = isNamedBy(types, error);
        const answer = isNamed || (types && isMethodsRefusal(error)) ? await this.filtered(call, error) : undefined;
        if (answer && isNamed && answer.status >= 400) return exceptionOf(answer, error);
        // What a filter hides from HTTP must not reach the model. A 5xx may be the filter's own crash.
        if (answer && answer.status < 500 && isMethodsRefusal(error))
          return exceptionOf({ ...answer, status: clientStatusOf(error)! }, error);
        return target.asException?.(error);
      },
    };
  }

  /** Sends the call's first request, which its last guard then holds. */
  private async admit(
    call: HandledCall,
    target: Target,
    headers: IncomingHttpHeaders | undefined,
  ): Promise<AsyncResource> {
    this.released.delete(call);
    const send = await this.dispatcher.prepare(call, target, headers);
    // `signIn` may have taken so long that the call was given up.
    if (this.released.has(call)) throw new Error('The call has ended.');
    const isProbe = call.mayEndAtGuards;
    const first = send(isProbe);
    this.requests.set(call, { send, first, latest: first, isProbe });
    const context = await first.admitted;
    if (context) return context;

    const answer = await first.answer;
    const isFromCache = !first.hasArrived && !first.isMisrouted && isSuccess(answer);
    if (isFromCache && !call.mustKeepArguments && !EFFECTS[call.view.effect].isWrite)
      return new AsyncResource('orchestrator-guards');
    const refusal = refusalOf(first, answer);
    this.signIn.warnIfRefused(call.caller, target.origin, refusal);
    warnIfUnreached(first, answer);
    throw refusal;
  }

  private async attempt(
    call: HandledCall,
    entry: MethodEntry,
    isFiltered: (error: unknown) => boolean,
  ): Promise<unknown> {
    const requests = this.requests.get(call)!;
    const { first, isProbe } = requests;
    if (!first.entry) refuseIfOverruled(first);
    const isUnused = !isProbe && !first.entry && (first.isHeld || !first.hasArrived);
    if (!isUnused) first.close();
    const exchange = (requests.latest = isUnused ? first : requests.send(false));
    exchange.proceed(entry);
    return valueOf(exchange, await exchange.answer, isFiltered);
  }

  /** The filter's answer to an attempt's error. One from a preview, or from the pipes alone, is first thrown in the held request. */
  private async filtered(call: HandledCall, error: unknown): Promise<Answer | undefined> {
    const exchange = this.requests.get(call)?.latest;
    if (!exchange || !(exchange.isHeld || exchange.thrown?.error === error)) return undefined;
    exchange.refuse(error);
    return exchange.answer;
  }

  private release(call: HandledCall): void {
    this.released.add(call);
    this.requests.get(call)?.first.close();
  }
}

/** A pipe's words are about the model's own arguments, and it needs them whole to correct its call. */
const isMethodsRefusal = (error: unknown): boolean =>
  isNestException(error) && isBusinessError(error) && !thrownByPipes.has(error as object);
