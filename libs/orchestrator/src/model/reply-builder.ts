import { ModelError } from '../core/errors.js';
import type { ModelCall, ModelEvent, Reply } from '../core/model.js';
import type { Usage } from '../core/run.js';
import { cut } from '../core/text.js';

interface WireCall {
  index?: number;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown };
}

interface WireMessage {
  content?: string | null;
  refusal?: string | null;
  reasoning_content?: string | null;
  tool_calls?: WireCall[] | null;
}

/** A streamed chunk, or a whole reply. */
export interface WireChunk {
  choices?: { delta?: WireMessage; message?: WireMessage; finish_reason?: string | null }[];
  usage?: { prompt_tokens?: number; completion_tokens?: number; total_tokens?: number } | null;
  error?: { message?: string } | string | null;
}

/** Joins the chunks of a Chat Completions reply. */
export class ReplyBuilder {
  /** The size of what has been joined so far. */
  bytes = 0;
  private text = '';
  private reasoning?: string;
  private readonly calls: ModelCall[] = [];
  private readonly byIndex = new Map<number | undefined, ModelCall>();
  private finishReason?: string;
  private usage?: Usage;

  constructor(private readonly emit: (event: ModelEvent) => void) {}

  get hasFinished(): boolean {
    return this.finishReason !== undefined;
  }

  add({ choices, usage, error }: WireChunk): void {
    if (error) {
      const message = typeof error === 'string' ? error : (error.message ?? JSON.stringify(error));
      throw new ModelError('model_unavailable', `The model's server reported an error: ${cut(message, 500)}`);
    }
    if (usage) {
      const [inputTokens, outputTokens] = [usage.prompt_tokens ?? 0, usage.completion_tokens ?? 0];
      this.usage = { inputTokens, outputTokens, totalTokens: usage.total_tokens ?? inputTokens + outputTokens };
    }
    const choice = choices?.[0];
    if (choice?.finish_reason) this.finishReason = choice.finish_reason;
    const message = choice?.delta ?? choice?.message;
    if (!message) return;

    const text = message.content || message.refusal;
    if (typeof text === 'string' && text) {
      this.text += this.counted(text);
      this.emit({ type: 'text_delta', text });
    }
    if (typeof message.reasoning_content === 'string') {
      this.reasoning = (this.reasoning ?? '') + this.counted(message.reasoning_content);
    }
    for (const piece of message.tool_calls ?? []) this.addToCall(piece, choice?.delta === undefined);
  }

  finish(): Reply {
    if (this.finishReason === 'content_filter' || this.finishReason === 'error') {
      throw new ModelError('model_rejected', `The provider ended the reply early (${this.finishReason}).`);
    }
    return {
      type: 'reply',
      text: this.text,
      calls: this.calls,
      truncated: this.finishReason === 'length',
      usage: this.usage,
      // DeepSeek and Kimi refuse a later request that does not send it back.
      providerData: this.reasoning === undefined ? undefined : { reasoning_content: this.reasoning },
    };
  }

  private addToCall({ index, id, function: part }: WireCall, isWhole: boolean): void {
    let call = this.byIndex.get(index);
    if (!call || isWhole || (id && call.id && id !== call.id)) {
      call = { name: '', arguments: '' };
      this.calls.push(call);
      this.byIndex.set(index, call);
      this.bytes += 64;
    }
    call.id ||= id ?? undefined;
    if (part?.name && part.name !== call.name) call.name += this.counted(part.name);
    const args = part?.arguments ?? '';
    const piece = this.counted(typeof args === 'string' ? args : JSON.stringify(args));
    call.arguments += piece;
    if (piece)
      this.emit({ type: 'call_delta', index: this.calls.lastIndexOf(call), name: call.name, arguments: piece });
  }

  private counted(text: string): string {
    this.bytes += Buffer.byteLength(text);
    return text;
  }
}
