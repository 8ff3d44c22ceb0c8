import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { from, type Observable, switchMap } from 'rxjs';
import type { Method } from '../policies/attempt.js';
import type { Invocation } from '../policies/invocation.js';
import { runWithPolicies } from '../policies/policies.js';

/**
 * The innermost interceptor of every tool. The handler behind it does not call the method but hands it over, with
 * pipes and parameter decorators already applied. So each attempt gets its own context, and nothing can start the
 * method after its timeout.
 */
export class ResilientInterceptor implements NestInterceptor<Method, unknown> {
  constructor(private readonly invocationOf: (context: ExecutionContext) => Invocation) {}

  intercept(context: ExecutionContext, next: CallHandler<Method>): Observable<unknown> {
    const invocation = this.invocationOf(context);
    const method$ = invocation.scope.needsApproval
      ? from(invocation.checkApproval()).pipe(switchMap(() => next.handle()))
      : next.handle();
    return method$.pipe(switchMap((method) => invocation.enterPolicies(() => runWithPolicies(invocation, method))));
  }
}
