import type { IncomingHttpHeaders } from 'node:http';
import type { JsonObject } from '../../util/json.js';
import type { MethodHost } from '../tool-host.js';
import type { Exchange } from './exchange.js';
import type { RawResponse } from './transport.js';

/** A route or a resolver: how a call is written as a request to it, and how its response is read. */
export interface Target extends MethodHost {
  compose(args: JsonObject): Composed | Promise<Composed>;
  read(response: RawResponse, exchange: Exchange): Answer;
  /** The 4xx exception that an error stands for, by the conventions of this kind of handler. */
  asException?(error: unknown): unknown;
}

export interface Composed {
  method: string;
  path: string;
  headers?: IncomingHttpHeaders;
  /** It is sent as JSON. */
  body?: unknown;
  /** Puts back into the request what its address could not hold. */
  onArrival?(request: any): void;
  /** Corrects what the pipes have made of the method's parameters. */
  mend?(values: unknown[]): void;
}

/** A response in HTTP's terms. */
export interface Answer {
  status: number;
  body: unknown;
  /** The paths in `body` that are `null` only because they failed. */
  missing?: string[];
}
