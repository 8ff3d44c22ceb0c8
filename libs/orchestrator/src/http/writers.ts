import type { Observable } from 'rxjs';
import type { RunEvent } from '../run/state/events.js';
import { deliver } from './deliver.js';
import { Exchange, type HttpResponse } from './exchange.js';
import { completionFormat, type CompletionOptions } from './formats/chat-completion.js';
import { runFormat } from './formats/run-events.js';
import { UiMessageFormat, type UiOptions } from './formats/ui-messages.js';

/** Writes a run to the `@Res()` of your own controller as server-sent events. A client that leaves cancels the run. */
export function writeRunEvents(
  response: HttpResponse,
  events$: Observable<RunEvent>,
  { expose = false } = {},
): Promise<void> {
  return deliver(new Exchange(response), events$, runFormat(expose ? 'exposed' : 'public', true), expose);
}

/** As `writeRunEvents()`, in OpenAI's Chat Completions format. */
export function writeChatCompletion(
  response: HttpResponse,
  events$: Observable<RunEvent>,
  options: CompletionOptions = {},
): Promise<void> {
  return deliver(new Exchange(response), events$, completionFormat(options), false);
}

/** As `writeRunEvents()`, as the AI SDK's UI message stream. */
export function writeUiMessages(
  response: HttpResponse,
  events$: Observable<RunEvent>,
  options: UiOptions = {},
): Promise<void> {
  return deliver(new Exchange(response), events$, new UiMessageFormat(options), options.expose ?? false);
}
