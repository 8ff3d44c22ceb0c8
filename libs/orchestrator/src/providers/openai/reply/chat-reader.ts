import { hasCallMarkup } from '../../../model/markup.js';
import type { ModelEvent, Reply } from '../../../model/model.js';
import { ModelError } from '../../../types/errors.js';
import type { Usage } from '../../../types/run.js';
import { Refusal } from '../../explain-error.js';
import { checkFinish, isTruncated } from '../../finish-reason.js';
import { ThinkingFilter, type ThinkingHabit } from '../../thinking.js';
import { CallAssembler, type WireCall } from './call-assembler.js';
import type { ReplyReader } from './read-body.js';
import { Reasoning } from './reasoning.js';
import { toUsage } from './usage.js';

export interface WirePart {
  type?: string;
  signature?: string | null;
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
  object?: string;
  message?: unknown;
  msg?: unknown;
}

/** Joins the chunks of a Chat Completions reply. */
export class ChatReader implements ReplyReader {
  bytes = 0;
  readonly isComplete = false;
  private readonly calls = new CallAssembler();
  private readonly reasoning = new Reasoning();
  private readonly content: ThinkingFilter;
  private finishReason?: string;
  private usage?: Usage;
  private isStreamed = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    habit: ThinkingHabit,
  ) {
    this.content = new ThinkingFilter(emit, habit);
  }

  get mayEnd(): boolean {
    return this.finishReason !== undefined;
  }

  add(chunk: WireChunk): void {
    const choice = chunk.choices?.[0];
    const error = chunk.error ?? choice?.error;
    if (error) throw new Refusal(error);
    // vLLM and some gateways send an error's own fields in the place of a reply.
    if (chunk.object === 'error' || (!chunk.choices && typeof (chunk.message ?? chunk.msg) === 'string'))
      throw new Refusal(chunk);
    const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
    if (usage) this.usage = toUsage(usage);
    if (choice?.finish_reason) this.finishReason = choice.finish_reason;
    this.isStreamed ||= !!choice?.delta;
    // A stream may end with the whole message once more.
    const message = this.isStreamed ? choice?.delta : choice?.message;
    if (message) this.addMessage(message);
  }

  finish(): Reply {
    const { finishReason = '', usage } = this;
    const text = this.content.finish();
    const finish = checkFinish(finishReason, { text, usage, hasCalls: this.calls.hasAny });
    const truncated = isTruncated(finish, () => this.calls.written());
    const calls = this.calls.finish(truncated);
    if (finishReason === 'tool_calls' && calls.length === 0 && !hasCallMarkup(text)) {
      throw new ModelError(
        'model_bad_reply',
        "The model's reply announces calls but holds none. Check the server's tool parser.",
        { usage },
      );
    }
    return {
      type: 'reply',
      text,
      calls,
      truncated,
      usage,
      ...this.content.doubt,
      providerData: this.reasoning.finish(),
    };
  }

  private addMessage(message: WireMessage): void {
    this.addReasoning(this.reasoning.add(message));
    const { content, refusal, tool_calls: calls, function_call: legacyCall } = message;
    if (Array.isArray(content)) for (const part of content) this.addPart(part);
    else this.addText(content || refusal);
    if (calls?.length) for (const call of calls) this.addCall(call);
    else if (legacyCall) this.addCall({ function: legacyCall });
  }

  private addPart(part: WirePart): void {
    if (part.thinking !== undefined) this.addReasoning(this.reasoning.addThinking(part));
    this.addText(part.text);
  }

  private addCall(call: WireCall | null): void {
    const delta = call && this.calls.add(call, !this.isStreamed);
    this.bytes += 1 + (delta ? Buffer.byteLength(delta.arguments) + (call.function?.name?.length ?? 0) : 0);
    if (delta?.arguments) this.emit(delta);
  }

  private addText(text: unknown): void {
    if (typeof text !== 'string' || !text) return;
    this.bytes += Buffer.byteLength(text);
    this.content.add(text);
  }

  private addReasoning(text: string | undefined): void {
    if (!text) return;
    this.bytes += Buffer.byteLength(text);
    this.content.noteReasoning();
    this.emit({ type: 'reasoning_delta', text });
  }
}
