import { isForOwner, outcomeWhile } from '../../features/waiting/waiting-calls.js';
import { innermost, type RunEvent } from '../../run/state/events.js';
import type { Waiting } from '../../types/planned-call.js';
import { isParked, type Outcome, type Run } from '../../types/run.js';
import { suspicionInWords } from '../../types/suspicion.js';
import type { Format } from '../deliver.js';
import type { Frame } from '../exchange.js';
import type { Failure } from '../failures.js';
import { DISREGARD, StreamedText } from './streamed-text.js';

type Parked = Extract<RunEvent, { type: 'call_parked' }>;
type Chunk = { type: string } & Record<string, unknown>;

export interface UiOptions {
  expose?: boolean;
  /** The client knows the chunk `reset-step`, which takes text back. Early releases of the AI SDK 7 fail on it. */
  resetStep?: boolean;
  /** Gives the message its run's id, by which a client that follows the run again knows which message to replace. */
  namesMessage?: boolean;
}

/** The AI SDK's UI message stream. A model turn and its calls are one step. */
export class UiMessageFormat implements Format {
  readonly headers = { 'x-vercel-ai-ui-message-stream': 'v1' };
  private readonly streamed = new StreamedText();
  /** The calls that the client has a part for. */
  private readonly shown: Set<string>;
  /** The calls that have parked in this stream, and still wait. */
  private readonly parked = new Map<string, Parked>();
  private open?: { kind: 'text' | 'reasoning'; id: string };
  private parts = 0;
  private isInStep = false;
  private hasText = false;
  /** It tells a run from its start, as for a retry, so the client has no part for a call that it once answered. */
  private isFromStart = false;

  private readonly expose: boolean;
  private readonly resetStep: boolean;
  private readonly namesMessage: boolean;

  constructor({ expose = false, resetStep = false, namesMessage = false }: UiOptions, shown: readonly string[] = []) {
    [this.expose, this.resetStep, this.namesMessage] = [expose, resetStep, namesMessage];
    this.shown = new Set(shown);
  }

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
        this.isFromStart ||= event.type === 'started';
        return [
          {
            type: 'start',
            messageId: this.namesMessage ? event.runId : undefined,
            messageMetadata: { runId: event.runId, status: 'running' },
          },
        ];
      case 'child_event': {
        // A child's calls show as a workflow's steps do. Its text is only its call's result.
        const inner = innermost(event);
        return 'id' in inner ? this.chunksFor({ ...inner, runId: event.runId }) : [];
      }
      case 'message_added':
        return [...this.endPart(), { type: 'data-message', data: { text: event.text } }];
      case 'asking':
        return this.endStep();
      case 'reasoning_delta':
        return this.expose ? this.say('reasoning', event.text) : [];
      case 'text_withdrawn':
        if (!this.resetStep) return this.hasText ? [...this.say('text', DISREGARD), ...this.endPart()] : this.endPart();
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
        this.parked.set(toolCallId, event);
        if (isForOwner(event) || event.on === 'child') return [];
        // The user of this chat cannot answer these, so they get no buttons.
        const { runId, id: callId, tool, on, args } = event;
        const note = {
          type: on === 'approval' ? 'data-approval' : 'data-waiting',
          id: toolCallId,
          data: { runId, callId, tool },
        };
        return [...this.show(toolCallId, tool, on === 'approval' || this.expose ? args : {}), note];
      }
      case 'call_settled': {
        const isOwnAnswer = event.answeredBy === 'client';
        this.parked.delete(toolCallId);
        if (isOwnAnswer && !this.isFromStart) this.shown.add(toolCallId);
        return [
          ...this.show(toolCallId, event.tool, this.expose || isOwnAnswer ? event.args : {}),
          outputOf(event.outcome, toolCallId, this.expose || isOwnAnswer),
        ];
      }
      case 'paused':
      case 'ended': {
        const { status, error } = event.run;
        const finishReason = status === 'limit_reached' ? 'length' : isParked(status) ? 'tool-calls' : 'stop';
        const asked = event.type === 'paused' ? this.askOwner(event.run) : [];
        return [
          ...asked,
          ...this.endStep(),
          ...(error ? [] : [{ type: 'finish', finishReason, messageMetadata: { status } }]),
        ];
      }
      default:
        return [];
    }
  }

  /**
   * `useChat` sends its answers once every call of the last step has one. So what the user must answer gets a step of its
   * own, which is empty if there is nothing, so that old answers are not sent again.
   */
  private askOwner({ id, approvals, waiting }: Run): Chunk[] {
    const own = [...approvals.filter(({ needsOther }) => !needsOther), ...waiting.filter(({ on }) => on === 'client')];
    // The last step must stay the last while it has a question open, and then nothing else in it may stay open.
    const hasOpenStep = own.some(({ callId }) => !this.parked.has(`${id}:${callId}`));
    const chunks = hasOpenStep ? [] : [...this.endStep(), ...this.startStep()];
    for (const [toolCallId, call] of this.parked) {
      const { on, tool: toolName, args: input } = call;
      if (!isForOwner(call)) {
        if (hasOpenStep)
          chunks.push({
            type: 'tool-output-available',
            toolCallId,
            providerExecuted: true,
            output: { status: outcomeWhile(call).status },
          });
      } else if (on === 'client')
        chunks.push({ type: 'tool-input-available', toolCallId, toolName, input, providerExecuted: false });
      else
        chunks.push(...this.show(toolCallId, toolName, input), ...previewOf(call, toolCallId), {
          type: 'tool-approval-request',
          toolCallId,
          approvalId: toolCallId,
          reason: call.because && suspicionInWords(call.because),
        });
    }
    return chunks;
  }

  private show(toolCallId: string, toolName: string, input: object): Chunk[] {
    if (this.shown.has(toolCallId)) return [];
    this.shown.add(toolCallId);
    return [{ type: 'tool-input-available', toolCallId, toolName, input, providerExecuted: true }];
  }

  private say(kind: 'text' | 'reasoning', delta: string): Chunk[] {
    const before = [...this.startStep(), ...(this.open?.kind === kind ? [] : this.endPart())];
    if (kind === 'text') this.hasText = delta !== DISREGARD;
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
    [this.isInStep, this.hasText] = [true, false];
    return [{ type: 'start-step' }];
  }

  private endStep(): Chunk[] {
    if (!this.isInStep) return [];
    this.isInStep = false;
    return [...this.endPart(), { type: 'finish-step' }];
  }
}

export const previewOf = (call: Waiting, id: string): Chunk[] =>
  call.on === 'approval' && 'preview' in call ? [{ type: 'data-preview', id, data: call.preview }] : [];

export function outputOf({ status, result, error }: Outcome, toolCallId: string, expose: boolean): Chunk {
  const call = { toolCallId, providerExecuted: true };
  if (status === 'denied') return { type: 'tool-output-denied', toolCallId };
  if (status !== 'ok' && status !== 'fallback') {
    return {
      type: 'tool-output-error',
      ...call,
      errorText: `${status}: ${expose ? error?.message : error?.code}`,
    };
  }
  const output = !expose ? { status } : status === 'ok' ? (result ?? null) : { status, result };
  return { type: 'tool-output-available', ...call, output };
}
