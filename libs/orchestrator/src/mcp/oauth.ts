import {
  type ArgumentsHost,
  Catch,
  type ExceptionFilter,
  ForbiddenException,
  type HttpException,
  HttpStatus,
  UnauthorizedException,
} from '@nestjs/common';
import { Exchange, type HttpRequest } from '../http/exchange.js';
import { aListOf, anHttpUrl, rule, shape } from '../util/check-options.js';

/** Tells an MCP client where to sign in. The application's guard checks the token. */
export interface McpOAuthOptions {
  /** The public URL of the MCP route, which is the audience of its tokens. */
  resource: string;
  /** The issuers of those tokens. */
  authorizationServers: string[];
  scopes?: string[];
}

export const checkOAuth = shape(
  {
    resource: anHttpUrl,
    authorizationServers: aListOf(anHttpUrl),
    scopes: aListOf(rule('a scope, without spaces or quotes', (scope) => /^[!#-[\]-~]+$/.test(scope))),
  },
  ['resource', 'authorizationServers'],
);

/** RFC 9728's document, and its address. */
export function resourceMetadata({ resource, authorizationServers, scopes }: McpOAuthOptions): {
  url: URL;
  body: object;
} {
  const { origin, pathname } = new URL(resource);
  return {
    url: new URL(`/.well-known/oauth-protected-resource${pathname.replace(/\/$/, '')}`, origin),
    body: {
      resource,
      authorization_servers: authorizationServers,
      scopes_supported: scopes,
      bearer_methods_supported: ['header'],
    },
  };
}

/** A guard that only returns false makes a 403, but a client that has no token yet must get a 401. */
export function challengeFilter(options: McpOAuthOptions): ExceptionFilter {
  const scope = options.scopes?.length ? `, scope="${options.scopes.join(' ')}"` : '';
  const challenge = `Bearer resource_metadata="${resourceMetadata(options).url.href}"${scope}`;

  @Catch(UnauthorizedException, ForbiddenException)
  class Challenge implements ExceptionFilter {
    catch(error: HttpException, host: ArgumentsHost): void {
      const http = host.switchToHttp();
      const mustSignIn =
        error instanceof UnauthorizedException || !http.getRequest<HttpRequest>().headers.authorization;
      const exchange = new Exchange(http.getResponse());
      if (mustSignIn)
        exchange.send(HttpStatus.UNAUTHORIZED, { error: 'invalid_token' }, { 'www-authenticate': challenge });
      else exchange.send(error.getStatus(), error.getResponse());
    }
  }
  return new Challenge();
}
