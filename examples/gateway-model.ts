// A model for a gateway that has an API of its own. Pass an instance as the `model` of the module or of an assistant.
import { type ChatModel, ModelError, type ModelEvent, type ModelRequest } from 'nestjs-tool-orchestrator';
import { from, type Observable } from 'rxjs';

interface GatewayReply {
  text: string;
  /** `arguments` stays the text that the model wrote, since parsing it would round a long id. */
  calls: { name: string; arguments: string }[];
}

/** The library also reads a model's fields `maxRetries`, `timeoutMs`, `fallback` and `price`, if it has them. */
export class GatewayModel implements ChatModel {
  readonly info = { name: 'in-house' };

  constructor(private readonly url: string) {}

  /** This is one try. Only a `ModelError` whose failure may pass is retried. */
  stream(request: ModelRequest, signal: AbortSignal): Observable<ModelEvent> {
    return from(this.ask(request, signal));
  }

  /** `messages` and `tools` are in OpenAI's Chat Completions format. They are the run's own, so do not change them. */
  private async *ask({ messages, tools }: ModelRequest, signal: AbortSignal): AsyncGenerator<ModelEvent> {
    const response = await fetch(this.url, { method: 'POST', body: JSON.stringify({ messages, tools }), signal });
    if (!response.ok) throw new ModelError('model_unavailable', `The gateway answered ${response.status}.`);
    const { text, calls } = (await response.json()) as GatewayReply;
    // Deltas are optional. `text_delta` and `reasoning_delta` are shown as they come, `call_delta` lets reads start
    // early, and `keep_alive` holds off the timeout during a long silence.
    if (text) yield { type: 'text_delta', text };
    // Add `usage` if you know it. A reply's `providerData` comes back as fields of that message, to this model alone.
    yield { type: 'reply', text, calls };
  }
}
