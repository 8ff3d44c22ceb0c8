import { ModelError } from '../../../core/errors.js';
import type { Usage } from '../../../core/run.js';
import type { ModelEvent, Reply } from '../../../model/model.js';
import { errorInReply } from '../explain-error.js';
import { CallAssembler, type WireCall } from './call-assembler.js';
import { Content } from './content.js';
import type { ReplyReader } from './read-body.js';
import { Reasoning } from './reasoning.js';
import { toUsage } from './usage.js';

interface WirePart {
  text?: string;
  thinking?: WirePart[] | string;
}

interface WireMessage {
  content?: string | WirePart[] | null;
  refusal?: string | null;
  reasoning_content?: unknown;
  tool_calls?: (WireCall | null)[] | null;
  function_call?: WireCall['function'];
}

/** A streamed chunk, or a whole reply. */
interface WireChunk {
  choices?: {
    delta?: WireMessage;
    message?: WireMessage;
    finish_reason?: string | null;
    usage?: object;
    error?: unknown;
  }[];
  usage?: object | null;
  x_groq?: { usage?: object };
  error?: unknown;
}

const CUT_OFF = ['length', 'max_tokens', 'model_length', 'model_context_window_exceeded'];
const FILTERED = ['content_filter', 'sensitive'];
const BROKEN = ['error', 'network_error', 'insufficient_system_resource', 'abort', 'malformed_function_call'];

/** Joins the chunks of a Chat Completions reply. */
export class ChatReader implements ReplyReader {
  bytes = 0;
  readonly isComplete = false;
  private readonly calls = new CallAssembler();
  private readonly reasoning = new Reasoning();
  private readonly content: Content;
  private finishReason?: string;
  private usage?: Usage;
  private isStreamed = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    mayHoldCalls: boolean,
  ) {
    this.content = new Content(emit, mayHoldCalls);
  }

  get mayEnd(): boolean {
    return this.finishReason !== undefined;
  }

  add(chunk: WireChunk): void {
    const choice = chunk.choices?.[0];
    const error = chunk.error ?? choice?.error;
    if (error) throw errorInReply(error);
    const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
    if (usage) this.usage = toUsage(usage);
    if (choice?.finish_reason) this.finishReason = choice.finish_reason.toLowerCase();
    this.isStreamed ||= !!choice?.delta;
    // A stream may end with the whole message once more.
    const message = this.isStreamed ? choice?.delta : choice?.message;
    if (message) this.addMessage(message);
  }

  finish(): Reply {
    const reason = this.finishReason ?? '';
    if (FILTERED.includes(reason))
      throw new ModelError('model_rejected', `The provider's filter ended the reply (${reason}).`);
    if (BROKEN.includes(reason)) throw errorInReply(`the reply ended with ${reason}`);
    const truncated = CUT_OFF.includes(reason);
    const proper = this.calls.finish(truncated);
    const { text, calls: leaked } = this.content.finish(proper.length > 0);
    const calls = proper.concat(leaked);
    if (reason === 'tool_calls' && calls.length === 0) {
      throw new ModelError(
        'model_bad_reply',
        "The model's reply announces calls but holds none. Check the server's tool parser.",
      );
    }
    return { type: 'reply', text, calls, truncated, usage: this.usage, providerData: this.reasoning.finish() };
  }

  private addMessage(message: WireMessage): void {
    this.addReasoning(this.reasoning.add(message));
    const { content, refusal, tool_calls: calls, function_call: legacyCall } = message;
    if (!Array.isArray(content)) this.addText(content || refusal);
    for (const { text, thinking } of Array.isArray(content) ? content : []) {
      this.addReasoning(Array.isArray(thinking) ? thinking.map((part) => part.text).join('') : thinking);
      this.addText(text);
    }
    for (const call of calls?.length ? calls : legacyCall ? [{ function: legacyCall }] : []) {
      const delta = call && this.calls.add(call, !this.isStreamed);
      this.bytes += 1 + (delta ? Buffer.byteLength(delta.arguments) + (call.function?.name?.length ?? 0) : 0);
      if (delta?.arguments) this.emit(delta);
    }
  }

  private addText(text: unknown): void {
    if (typeof text !== 'string' || !text) return;
    this.bytes += Buffer.byteLength(text);
    this.content.add(text);
  }

  private addReasoning(text: string | undefined): void {
    if (!text) return;
    this.bytes += Buffer.byteLength(text);
    this.emit({ type: 'reasoning_delta', text });
  }
}
