import { type CanActivate, type ExecutionContext, Injectable, UnauthorizedException } from '@nestjs/common';
import { getToolCall } from 'nestjs-tool-orchestrator';
import { type Staff, StaffService } from './staff.service.js';

/** HTTP Basic authentication. A client that can only send an API key gives `name:password` as that key. */
@Injectable()
export class SignInGuard implements CanActivate {
  constructor(private readonly staff: StaffService) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest();
    const [scheme = '', value = ''] = String(request.headers.authorization).split(' ');
    const [id = '', ...password] = (/^basic$/i.test(scheme) ? Buffer.from(value, 'base64').toString() : value).split(
      ':',
    );
    request.user = await this.staff.signIn(id, password.join(':'));
    if (request.user) return true;
    context.switchToHttp().getResponse().header('www-authenticate', 'Basic realm="Shop"');
    throw new UnauthorizedException('Sign in with HTTP Basic authentication. docs/example.md has the users.');
  }
}

@Injectable()
export class MayRefundGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const role = getToolCall<unknown, Staff | undefined>(context)?.user?.role;
    return role === 'agent' || role === 'supervisor';
  }
}
