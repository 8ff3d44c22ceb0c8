import type { CanActivate, ModuleMetadata, Type } from '@nestjs/common';
import type { RunOptions } from '../run/settings/options.js';
import { ConfigurationError } from '../types/errors.js';
import { aBoolean, aCount, aFunction, aListOf, anything, aString, rule, shape } from '../util/check-options.js';
import { anInspector, type InspectorOptions, type Who } from './inspector/inspector-options.js';

export interface HttpOptions {
  /** Default: `orchestrator`. */
  path?: string;
  guards?: (Type<CanActivate> | CanActivate)[];
  /** Modules that provide what the guards inject. */
  imports?: ModuleMetadata['imports'];
  /** Serves the routes without guards of their own. The application's global guards still apply. */
  public?: boolean;
  /** Default: `request.user`. */
  user?: (request: any) => RunOptions['user'] | Promise<RunOptions['user']>;
  /**
   * The run options for this request, such as the `tools` that its user may use. It is asked again only when the owner
   * resumes, so put rights that may be withdrawn in an assistant's function or a guard.
   */
  options?: (request: any) => RunOptions | Promise<RunOptions>;
  /** The assistants that a client may choose among, where `options` picks none. */
  assistants?: readonly string[];
  /**
   * Lets clients see each call's arguments, result, progress and error message. It also shows cost, and reasoning,
   * which can quote the system prompt.
   */
  expose?: boolean;
  /** For the routes that take a chat, which may hold photos. Default: 20 MiB. */
  maxBodyBytes?: number;
  /** Serves `POST /plans`, where a client calls tools directly and sees their results. */
  plans?: boolean;
  /** Serves `GET /inspector`, which shows its users their runs in full, with the system prompt. A function chooses who. */
  inspector?: Who | InspectorOptions;
  /** `mcpServer()` from `./mcp`, which serves the tools at `/mcp`. */
  mcp?: { routes: Type };
}

export const HTTP_OPTIONS = Symbol('HTTP_OPTIONS');

// Nest drops, without a word, a guard that has no canActivate().
const aGuard = rule(
  'a guard: a class or an object with a canActivate() method',
  (guard) => typeof (guard?.prototype ?? guard)?.canActivate === 'function',
);
const checkShape = shape({
  path: aString,
  guards: aListOf(aGuard),
  imports: aListOf(anything),
  public: aBoolean,
  user: aFunction,
  options: aFunction,
  assistants: aListOf(aString),
  expose: aBoolean,
  maxBodyBytes: aCount,
  plans: aBoolean,
  inspector: anInspector,
  mcp: rule('mcpServer(), from nestjs-tool-orchestrator/mcp', (value) => typeof value?.routes === 'function'),
});

export function checkHttpOptions(http: HttpOptions): void {
  checkShape(http, 'OrchestratorModule: http');
  if (!http.guards?.length && http.public !== true) {
    throw new ConfigurationError(
      'OrchestratorModule: http would let anyone call your tools. Add guards: [YourGuard], or say public: true.',
    );
  }
}
