import { Get, HttpStatus } from '@nestjs/common';
import { RefusalError } from '../core/errors.js';
import { idOf } from '../core/run.js';
import { CONTENT_SECURITY_POLICY, PAGE } from './inspector-page.generated.js';
import { Route, Routes } from './route.decorator.js';
import type { RouteContext } from './run-responder.js';

export class InspectorRoutes extends Routes {
  @Route(Get, 'inspector', 'The inspector page')
  async page({ request, exchange, user }: RouteContext): Promise<void> {
    if (!(await this.responder.mayInspect(request)))
      throw new RefusalError('not_allowed', 'The inspector is not open to this user.');
    const features = [
      this.access.isConfigured && idOf(user) !== undefined && 'store',
      this.responder.http.plans && 'plans',
    ].filter(Boolean);
    exchange.send(HttpStatus.OK, PAGE.replace('data-features=""', `data-features="${features.join(' ')}"`), {
      'content-type': 'text/html; charset=utf-8',
      'content-security-policy': CONTENT_SECURITY_POLICY,
      'cache-control': 'no-store',
    });
  }
}
