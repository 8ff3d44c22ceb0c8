import { type CanActivate, type ExecutionContext, Injectable, UnauthorizedException } from '@nestjs/common';
import { getToolCall } from 'nestjs-tool-orchestrator';
import { BRANCHES } from './branches.js';
import { type Staff, StaffService } from './staff.service.js';

/** HTTP Basic authentication. A client that can only send an API key gives `name:password` as that key. */
@Injectable()
export class SignInGuard implements CanActivate {
  constructor(private readonly staff: StaffService) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest();
    // A tool call has the user whom the chat's request signed in, and hashing the password again is slow.
    if (request.user) return true;
    const [scheme = '', value = ''] = String(request.headers.authorization).split(' ');
    const [id = '', ...password] = (/^basic$/i.test(scheme) ? Buffer.from(value, 'base64').toString() : value).split(
      ':',
    );
    // A browser cannot add a header to the inspector's requests, so the branch is part of the name, as in agent@outlet.
    const [name = '', branch = 'central'] = id.split('@');
    if (BRANCHES.includes(branch)) request.user = await this.staff.signIn(name, password.join(':'), branch);
    if (request.user) return true;
    context.switchToHttp().getResponse().header('www-authenticate', 'Basic realm="Shop"');
    throw new UnauthorizedException('Sign in with HTTP Basic authentication. docs/example.md has the users.');
  }
}

export const MOST_WITHOUT_APPROVAL = 100;

/** An agent's larger refund needs a supervisor, whom only a tool call can wait for. */
@Injectable()
export class MayRefundGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const { user, body } = context.switchToHttp().getRequest<{ user: Staff; body?: { amount?: number } }>();
    const isLarge = Number(body?.amount) > MOST_WITHOUT_APPROVAL;
    return user.role === 'supervisor' || (user.role === 'agent' && (!isLarge || getToolCall(context) !== undefined));
  }
}
