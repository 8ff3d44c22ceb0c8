import { createParser } from 'eventsource-parser';
import type { InspectorEvent } from '../library.js';

// The origin leaves out any credentials in the address, which `fetch` would refuse.
const BASE = location.origin + location.pathname.replace(/\/inspector\/?$/, '');
/** A server that takes longer over a list counts as away. */
const READ_MS = 10_000;
/** A stream has a heartbeat every 15 s. */
const SILENCE_MS = 40_000;
/** A cancel waits for up to a minute for writes that have started. */
const LONGEST_POST_MS = 70_000;
const PROXY_FAULTS = [404, 502, 503, 504];

/** The server has answered, and said no. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** No answer came, so a request may or may not have arrived. */
export class NoAnswer extends Error {
  constructor() {
    super('The server did not answer.');
  }
}

export interface Ask {
  /** JSON text, for a POST. */
  body?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const noAnswer = (): never => {
  throw new NoAnswer();
};

async function request(path: string, { body, headers, signal }: Ask): Promise<Response> {
  const response = await fetch(BASE + path, {
    method: body === undefined ? 'GET' : 'POST',
    headers: { 'x-inspector': '1', ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
    body,
    signal,
    cache: 'no-store',
  }).catch(noAnswer);
  if (response.ok) return response;
  const { error, message } = await response.json().catch(() => ({}));
  // A proxy answers for a server that is down.
  if (!error?.code && PROXY_FAULTS.includes(response.status)) noAnswer();
  const lines = [error?.message ?? message ?? `HTTP ${response.status}`, ...(error?.faults ?? [])];
  throw new Refusal(response.status, lines.join('\n'));
}

export async function getJson<T>(path: string, query: Record<string, string | undefined> = {}): Promise<T> {
  const given = Object.entries(query).filter((pair): pair is [string, string] => !!pair[1]);
  const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
  return (await request(path + search, { signal: AbortSignal.timeout(READ_MS) })).json().catch(noAnswer);
}

export async function postJson(path: string, body: object = {}): Promise<void> {
  await request(path, { body: JSON.stringify(body), signal: AbortSignal.timeout(LONGEST_POST_MS) });
}

/** Resolves when the server ends the stream. `seq` is that of an event which is saved. */
export async function readEvents(
  path: string,
  ask: Ask,
  onEvent: (event: InspectorEvent, seq?: number) => void,
): Promise<void> {
  const silent = new AbortController();
  const signal = AbortSignal.any([silent.signal, ...(ask.signal ? [ask.signal] : [])]);
  const unanswered = setTimeout(() => silent.abort(), LONGEST_POST_MS);
  const response = await request(path, {
    ...ask,
    signal,
    headers: { ...ask.headers, accept: 'text/event-stream' },
  }).finally(() => clearTimeout(unanswered));
  // A sign-in page may stand in for the answer.
  if (response.status !== 204 && !response.headers.get('content-type')?.includes('event-stream')) noAnswer();
  const parser = createParser({ onEvent: ({ data, id }) => onEvent(JSON.parse(data), id ? Number(id) : undefined) });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  while (reader) {
    const timer = setTimeout(() => silent.abort(), SILENCE_MS);
    const { done, value } = await reader
      .read()
      .catch(noAnswer)
      .finally(() => clearTimeout(timer));
    if (done) return;
    parser.feed(value);
  }
}

export const runPath = (id: string): string => `/runs/${encodeURIComponent(id)}`;

export async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await request(path, {})).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
