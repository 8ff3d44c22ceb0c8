import { ownValue, setOwn } from '../../util/json.js';
import type { CallRequest } from './call-request.js';

const SETTERS =
  'appendHeader append removeHeader type contentType vary cookie setCookie clearCookie location on once off removeListener';

/**
 * What enhancers get as a call's response, in the manner of both Express and Fastify. The real one belongs to the run,
 * and may be streaming already, so this only notes what is set on it.
 */
export class CallResponse {
  statusCode = 200;
  body: unknown;
  readonly locals = {};
  readonly headersSent = false;
  private readonly headerValues: Record<string, unknown> = {};

  constructor(readonly req: CallRequest) {}

  get raw(): this {
    return this;
  }

  get request(): CallRequest {
    return this.req;
  }

  status(code: number): this {
    this.statusCode = code;
    return this;
  }

  send(body?: unknown): this {
    this.body ??= body;
    return this;
  }

  header(name: unknown, value?: unknown): this {
    if (typeof name === 'string') setOwn(this.headerValues, name.toLowerCase(), value);
    return this;
  }

  getHeader(name: string): unknown {
    return ownValue(this.headerValues, name.toLowerCase());
  }

  getHeaders(): Record<string, unknown> {
    return this.headerValues;
  }
}

const ALIASES = {
  status: 'code sendStatus writeHead',
  send: 'json end',
  header: 'set setHeader headers',
  getHeader: 'get hasHeader',
};
const methods = CallResponse.prototype as unknown as Record<string, unknown>;
for (const [method, aliases] of Object.entries(ALIASES))
  for (const alias of aliases.split(' ')) methods[alias] = methods[method];
for (const name of SETTERS.split(' '))
  methods[name] = function (this: CallResponse): CallResponse {
    return this;
  };
