import { createParser } from 'eventsource-parser';
import type { InspectorEvent } from '../orchestrator/src/http/client-events.js';

// The origin leaves out any credentials in the address, which `fetch` would refuse.
const BASE = location.origin + location.pathname.replace(/\/inspector\/?$/, '');

export const has = (feature: 'store' | 'plans'): boolean => document.body.dataset.features!.includes(feature);

async function request(path: string, accept: string, body?: string, signal?: AbortSignal): Promise<Response> {
  const headers = { accept, 'x-inspector': '1', ...(body !== undefined && { 'content-type': 'application/json' }) };
  const response = await fetch(BASE + path, { method: body === undefined ? 'GET' : 'POST', headers, body, signal });
  if (response.ok) return response;
  const { error, message } = await response.json().catch(() => ({}));
  throw new Error([error?.message ?? message ?? `HTTP ${response.status}`, ...(error?.faults ?? [])].join('\n'));
}

export async function getJson<T>(path: string): Promise<T> {
  return (await request(path, 'application/json')).json();
}

export async function readEvents(
  path: string,
  body: string | undefined,
  signal: AbortSignal,
  onEvent: (event: InspectorEvent) => void,
): Promise<void> {
  const response = await request(path, 'text/event-stream', body, signal);
  const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data)) });
  const write = (text: string): void => parser.feed(text);
  await response.body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write }));
}
