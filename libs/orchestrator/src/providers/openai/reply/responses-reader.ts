import { ModelError } from '../../../core/errors.js';
import type { ModelCall, ModelEvent, Reply } from '../../../model/model.js';
import { errorInReply } from '../explain-error.js';
import type { ReasoningItem } from '../request/responses-body.js';
import { argumentText } from './argument-text.js';
import { Content } from './content.js';
import type { ReplyReader } from './read-body.js';
import { toUsage } from './usage.js';

interface Item {
  type?: string;
  id?: string;
  call_id?: string;
  name?: string;
  arguments?: unknown;
  content?: { text?: string; refusal?: string }[];
  summary?: { text?: string }[];
  encrypted_content?: string | null;
}

interface WireResponse {
  status?: string;
  output?: Item[];
  usage?: object | null;
  error?: unknown;
  incomplete_details?: { reason?: string } | null;
}

interface WireEvent extends WireResponse {
  type?: string;
  delta?: string;
  item?: Item;
  item_id?: string;
  output_index?: number;
  response?: WireResponse;
}

const joinedText = (parts: Item['content'] = []): string =>
  parts.map(({ text, refusal }) => text ?? refusal ?? '').join('');

/** Reads a reply of the Responses API. Deltas are only shown; the reply is made from the finished items. */
export class ResponsesReader implements ReplyReader {
  bytes = 0;
  private response?: WireResponse;
  private readonly finishedItems: Item[] = [];
  private readonly openCalls = new Map<string | number | undefined, { index: number; name: string }>();
  private readonly content: Content;
  private hasShownText = false;
  private hasShownReasoning = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    mayHoldCalls: boolean,
  ) {
    this.content = new Content(emit, mayHoldCalls);
  }

  get isComplete(): boolean {
    return this.response !== undefined;
  }

  get mayEnd(): boolean {
    return this.isComplete;
  }

  add(event: WireEvent): void {
    const { type = '', item, delta = '' } = event;
    const error = event.error ?? event.response?.error ?? (type === 'error' ? event : undefined);
    if (error) throw errorInReply(error);
    this.bytes += Buffer.byteLength(delta);

    if (event.output) this.response = event;
    else if (/^response\.(?:completed|incomplete|failed)$/.test(type)) this.response = event.response;
    else if (type === 'response.output_item.done' && item) this.finishedItems.push(item);
    else if (type === 'response.output_item.added' && item?.type === 'function_call') {
      this.openCalls.set(item.id ?? event.output_index, { index: this.openCalls.size, name: item.name ?? '' });
    } else if (type === 'response.function_call_arguments.delta') {
      const call = this.openCalls.get(event.item_id ?? event.output_index);
      if (call) this.emit({ type: 'call_delta', ...call, arguments: delta });
    } else if (/^response\.(?:output_text|refusal)\.delta$/.test(type) && delta) {
      this.hasShownText = true;
      this.content.add(delta);
    } else if (/^response\.reasoning(?:_summary)?_text\.delta$/.test(type) && delta) {
      this.hasShownReasoning = true;
      this.emit({ type: 'reasoning_delta', text: delta });
    }
  }

  finish(): Reply {
    const { status, output, usage, incomplete_details: details } = this.response ?? {};
    if (!this.response)
      throw new ModelError('model_bad_reply', "The model's reply is not a finished response. Check model.api.");
    if (details?.reason === 'content_filter')
      throw new ModelError('model_rejected', "The provider's filter ended the reply.");
    if (status && status !== 'completed' && status !== 'incomplete') throw errorInReply(`the response is ${status}`);

    const truncated = status === 'incomplete';
    const calls: ModelCall[] = [];
    const items: ReasoningItem[] = [];
    for (const item of output?.length ? output : this.finishedItems) {
      if (item.type === 'message' && !this.hasShownText) this.content.add(joinedText(item.content));
      if (item.type === 'function_call') {
        const text = typeof item.arguments === 'string' ? item.arguments : JSON.stringify(item.arguments ?? {});
        calls.push({ id: item.call_id, name: item.name ?? '', arguments: argumentText([text], truncated) });
      }
      if (item.type !== 'reasoning') continue;
      const text = joinedText(item.summary) || joinedText(item.content ?? undefined);
      if (text && !this.hasShownReasoning) this.emit({ type: 'reasoning_delta', text });
      // Nothing is stored on the server, so an item that is only an id would be refused.
      if (item.encrypted_content || item.content?.length) items.push({ callsBefore: calls.length, item });
    }
    const { text, calls: leaked } = this.content.finish(calls.length > 0);
    const providerData = items.length ? { origin: { items } } : undefined;
    return {
      type: 'reply',
      text,
      calls: calls.concat(leaked),
      truncated,
      usage: usage ? toUsage(usage) : undefined,
      providerData,
    };
  }
}
