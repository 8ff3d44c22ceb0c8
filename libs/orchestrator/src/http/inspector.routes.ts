import { Controller, Get, HttpStatus, Req, Res } from '@nestjs/common';
import { RefusalError } from '../core/errors.js';
import { StoreAccess } from '../durable/store-access.js';
import { Documented } from './documented.decorator.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { CONTENT_SECURITY_POLICY, PAGE } from './inspector-page.generated.js';
import { RunResponder } from './run-responder.js';

@Controller()
export class InspectorRoutes {
  constructor(
    private readonly responder: RunResponder,
    private readonly access: StoreAccess,
  ) {}

  @Get('inspector')
  @Documented('The inspector page')
  page(@Req() request: HttpRequest, @Res() response: HttpResponse): Promise<void> {
    return this.responder.handle(request, response, async ({ exchange, user }) => {
      if (!(await this.responder.mayInspect(request)))
        throw new RefusalError('not_allowed', 'The inspector is not open to this user.');
      const features = [
        this.access.isConfigured && user?.id !== undefined && 'store',
        this.responder.http.plans && 'plans',
      ].filter(Boolean);
      exchange.send(HttpStatus.OK, PAGE.replace('data-features=""', `data-features="${features.join(' ')}"`), {
        'content-type': 'text/html; charset=utf-8',
        'content-security-policy': CONTENT_SECURITY_POLICY,
        'cache-control': 'no-store',
      });
    });
  }
}
