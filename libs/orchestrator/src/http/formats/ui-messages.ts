import type { Outcome } from '../../core/run.js';
import type { RunEvent } from '../../run/events.js';
import type { Format } from '../deliver.js';
import type { Frame } from '../exchange.js';
import type { Failure } from '../failures.js';
import { StreamedText } from './streamed-text.js';

type Chunk = { type: string } & Record<string, unknown>;

/** The AI SDK's UI message stream. A model turn and its calls are one step. */
export class UiMessageFormat implements Format {
  readonly headers = { 'x-vercel-ai-ui-message-stream': 'v1' };
  private readonly streamed = new StreamedText();
  /** The calls that the client has a part for. */
  private readonly shown = new Set<string>();
  private open?: { kind: 'text' | 'reasoning'; id: string };
  private parts = 0;
  private isInStep = false;

  constructor(private readonly expose: boolean) {}

  frames(event: RunEvent): Frame[] {
    const text = this.streamed.next(event);
    return [...(text ? this.say('text', text) : []), ...this.chunksFor(event)].map((data) => ({ data }));
  }

  closing(error?: Failure['body']['error']): Frame[] {
    return [...(error ? [{ data: { type: 'error', errorText: error.message } }] : []), { data: '[DONE]' }];
  }

  private chunksFor(event: RunEvent): Chunk[] {
    const toolCallId = 'id' in event ? `${event.runId}:${event.id}` : '';
    const call = { toolCallId, providerExecuted: true };
    switch (event.type) {
      case 'started':
      case 'resumed':
        return [{ type: 'start', messageMetadata: { runId: event.runId, status: 'running' } }];
      case 'asking':
        return this.endStep();
      case 'reasoning_delta':
        return this.expose ? this.say('reasoning', event.text) : [];
      case 'text_withdrawn':
        this.open = undefined;
        return this.isInStep ? [{ type: 'reset-step' }] : [];
      case 'replied':
        return [...this.startStep(), ...this.endPart()];
      case 'decided':
        this.shown.add(toolCallId);
        return [];
      case 'call_started':
        return this.show(toolCallId, event.tool, this.expose ? event.args : {});
      case 'progress':
        return [
          {
            type: 'tool-output-available',
            ...call,
            preliminary: true,
            output: this.expose ? event.data : { status: 'running' },
          },
        ];
      case 'call_parked': {
        // The user of this chat cannot decide what needs someone else, so they get no buttons.
        const request = event.needsOther
          ? { type: 'data-approval', id: toolCallId, data: { runId: event.runId, callId: event.id, tool: event.tool } }
          : { type: 'tool-approval-request', toolCallId, approvalId: toolCallId };
        return [...this.show(toolCallId, event.tool, event.args), request];
      }
      case 'call_settled':
        return [
          ...this.show(toolCallId, event.tool, this.expose ? event.args : {}),
          this.outputOf(event.outcome, toolCallId),
        ];
      case 'paused':
      case 'ended': {
        const { status, error } = event.run;
        const finishReason =
          status === 'limit_reached' ? 'length' : status === 'awaiting_approval' ? 'tool-calls' : 'stop';
        return [...this.endStep(), ...(error ? [] : [{ type: 'finish', finishReason, messageMetadata: { status } }])];
      }
      default:
        return [];
    }
  }

  private outputOf({ status, result, error }: Outcome, toolCallId: string): Chunk {
    const call = { toolCallId, providerExecuted: true };
    if (status === 'denied') return { type: 'tool-output-denied', toolCallId };
    if (status !== 'ok' && status !== 'fallback') {
      return {
        type: 'tool-output-error',
        ...call,
        errorText: `${status}: ${this.expose ? error?.message : error?.code}`,
      };
    }
    const output = !this.expose ? { status } : status === 'ok' ? (result ?? null) : { status, result };
    return { type: 'tool-output-available', ...call, output };
  }

  private show(toolCallId: string, toolName: string, input: object): Chunk[] {
    if (this.shown.has(toolCallId)) return [];
    this.shown.add(toolCallId);
    return [{ type: 'tool-input-available', toolCallId, toolName, input, providerExecuted: true }];
  }

  private say(kind: 'text' | 'reasoning', delta: string): Chunk[] {
    const before = [...this.startStep(), ...(this.open?.kind === kind ? [] : this.endPart())];
    if (!this.open) {
      this.open = { kind, id: String(++this.parts) };
      before.push({ type: `${kind}-start`, id: this.open.id });
    }
    return [...before, { type: `${kind}-delta`, id: this.open.id, delta }];
  }

  private endPart(): Chunk[] {
    const { open } = this;
    this.open = undefined;
    return open ? [{ type: `${open.kind}-end`, id: open.id }] : [];
  }

  private startStep(): Chunk[] {
    if (this.isInStep) return [];
    this.isInStep = true;
    return [{ type: 'start-step' }];
  }

  private endStep(): Chunk[] {
    if (!this.isInStep) return [];
    this.isInStep = false;
    return [...this.endPart(), { type: 'finish-step' }];
  }
}
