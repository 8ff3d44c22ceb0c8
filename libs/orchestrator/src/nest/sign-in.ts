import { type CanActivate, type ExecutionContext, Inject, Injectable, type Type } from '@nestjs/common';
import { clientStatusOf } from '../policies/classify-error.js';
import { type AnyUser, idOf } from '../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import type { Caller } from '../types/tool-context.js';
import { isPlainObject } from '../util/json.js';
import { logWarning } from '../util/log.js';
import { credentialsIn } from './get-tool-call.js';
import { joinHeaders } from './request/headers.js';

/** The module's options for a run that has a user but no request, such as one that was resumed. */
export interface SignInOptions {
  /**
   * Gives the headers that sign this user in. They are never stored. They alone say whom a route's call is from. It is
   * asked once each time that a run is taken up.
   */
  signIn?: (user: any) => Record<string, string> | Promise<Record<string, string>>;
  /**
   * Without `signIn`: the guards that only establish who the user is, which such a run passes. A subclass must be
   * listed itself.
   */
  signInGuards?: readonly Type<CanActivate>[];
}

/** How a call shows the application whose it is. */
export interface Credentials {
  /** From `signIn`. */
  headers?: Record<string, string>;
  /** It is put on the request, before any guard. */
  user?: AnyUser;
  passedGuards: readonly Function[];
}

/** Stands for the address of a run that has no request. It names the user, so that a throttler tells users apart. */
export function addressOf({ user, tenant }: Caller): string {
  const names = [tenant ?? [], idOf(user) ?? ''].flat();
  return `user ${names.map((name) => encodeURIComponent(String(name).toWellFormed())).join('/')}`;
}

const passable = new WeakSet<Function>();

/** A subclass may check more than its parent, and so is passed only if it is listed itself. */
function makePassable(guard: Type<CanActivate>): void {
  if (passable.has(guard)) return;
  passable.add(guard);
  const original: Function = guard.prototype.canActivate;
  guard.prototype.canActivate = function (this: object, context: ExecutionContext, ...rest: unknown[]): unknown {
    return credentialsIn(context)?.passedGuards.includes(this.constructor) || original.call(this, context, ...rest);
  };
}

/** Signs in the runs that have no request, and so no token or cookie to show. */
@Injectable()
export class SignIn {
  private readonly ofRuns = new WeakMap<Caller, Promise<Record<string, string>>>();

  constructor(@Inject(ORCHESTRATOR_OPTIONS) private readonly options: SignInOptions) {
    for (const guard of options.signInGuards ?? []) makePassable(guard);
  }

  get makesHeaders(): boolean {
    return this.options.signIn !== undefined;
  }

  /** With `signIn`, the application's own sign-in decides who a request is from. */
  async forRequest(caller: Caller): Promise<Credentials> {
    return this.makesHeaders ? { headers: await this.headersOf(caller), passedGuards: [] } : this.preset(caller);
  }

  /** No middleware runs for a provider's tool, so its user is always set. */
  async forProvider(caller: Caller): Promise<Credentials> {
    return { ...this.preset(caller), headers: await this.headersOf(caller) };
  }

  warnIfRefused(caller: Caller, origin: string, refusal: unknown): void {
    if (!isKnownWithoutRequest(caller)) return;
    const status = clientStatusOf(refusal);
    if (this.makesHeaders) {
      if (status === 401) logWarning(`${origin} answered 401 to the headers that "signIn" gave.`);
      // A guard that finds no token may also just return false.
    } else if (status === 401 || (status === 403 && !this.options.signInGuards?.length))
      logWarning(
        `${origin} refused a run that has no request. Give OrchestratorModule a "signIn" option, which makes the user's ` +
          'headers, or list a guard that only signs users in under "signInGuards".',
      );
  }

  private preset(caller: Caller): Credentials {
    return { user: caller.user, passedGuards: (isKnownWithoutRequest(caller) && this.options.signInGuards) || [] };
  }

  /** Once each time that a run is taken up, since it may create a session. One that fails is asked again by the next call. */
  private headersOf(caller: Caller): Promise<Record<string, string>> | undefined {
    const { signIn } = this.options;
    if (!signIn || caller.request || !caller.user) return undefined;
    if (!this.ofRuns.has(caller)) {
      const headers = (async () => checked(await signIn(caller.user)))();
      headers.catch(() => this.ofRuns.delete(caller));
      this.ofRuns.set(caller, headers);
    }
    return this.ofRuns.get(caller);
  }
}

const isKnownWithoutRequest = ({ request, user, identity }: Caller): boolean => !request && !!user && !identity;

function checked(headers: unknown): Record<string, string> {
  if (isPlainObject(headers) && Object.values(headers).every((value) => typeof value === 'string'))
    return joinHeaders(headers as Record<string, string>) as Record<string, string>;
  throw new Error('signIn must give headers whose values are text, such as { authorization: `Bearer ${token}` }.');
}
