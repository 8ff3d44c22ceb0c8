import type { ModelCall, ModelEvent, Reply } from '../../../model/model.js';
import { ModelError } from '../../../types/errors.js';
import { withoutUndefined } from '../../../util/json.js';
import { argumentText } from '../../argument-text.js';
import { Refusal } from '../../explain-error.js';
import { ThinkingFilter, type ThinkingHabit } from '../../thinking.js';
import { messageItem, type ReasoningItem } from '../request/responses-body.js';
import type { ReplyReader } from './read-body.js';
import { toUsage } from './usage.js';

interface Item {
  type?: string;
  id?: string;
  call_id?: string;
  phase?: string | null;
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
  object?: string;
  delta?: string;
  item?: Item;
  item_id?: string;
  output_index?: number;
  response?: WireResponse;
}

const joinedText = (parts: Item['content'] = []): string =>
  parts.map(({ text, refusal }) => text ?? refusal ?? '').join('');

const isAside = (item: Item): boolean => item.type === 'reasoning' || item.phase === 'commentary';

/** Reads a reply of the Responses API. Deltas are only shown; the reply is made from the finished items. */
export class ResponsesReader implements ReplyReader {
  bytes = 0;
  private response?: WireResponse;
  private readonly finishedItems: Item[] = [];
  private readonly openCalls = new Map<string | number | undefined, { index: number; name: string }>();
  private readonly content: ThinkingFilter;
  /** The ids and places of the messages that are the model's remarks on its work, and not its answer. */
  private readonly commentary = new Set<string | number>();
  private hasShownText = false;
  private hasShownReasoning = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    habit: ThinkingHabit,
  ) {
    this.content = new ThinkingFilter(emit, habit);
  }

  /** Azure says that a response has failed, and only in the next event why. */
  get isComplete(): boolean {
    return this.mayEnd && this.response!.status !== 'failed';
  }

  get mayEnd(): boolean {
    return this.response !== undefined;
  }

  add(event: WireEvent): void {
    const { type = '', item, delta = '' } = event;
    const error =
      event.error ?? event.response?.error ?? (type === 'error' || event.object === 'error' ? event : undefined);
    if (error) throw new Refusal(error);
    this.bytes += Buffer.byteLength(delta);

    if (event.output) this.response = event;
    else if (/^response\.(?:completed|incomplete|failed)$/.test(type)) this.response = event.response;
    else if (type === 'response.output_item.done' && item) this.finishedItems.push(item);
    else if (type === 'response.output_item.added' && item?.type === 'function_call') {
      this.openCalls.set(item.id ?? event.output_index, { index: this.openCalls.size, name: item.name ?? '' });
    } else if (type === 'response.output_item.added' && item?.phase === 'commentary') {
      for (const key of [item.id, event.output_index]) if (key !== undefined) this.commentary.add(key);
    } else if (
      type === 'response.output_text.delta' &&
      this.commentary.has(event.item_id ?? event.output_index ?? '')
    ) {
      this.emit({ type: 'reasoning_delta', text: delta });
    } else if (type === 'response.function_call_arguments.delta') {
      const call = this.openCalls.get(event.item_id ?? event.output_index);
      if (call) this.emit({ type: 'call_delta', ...call, arguments: delta });
    } else if (/^response\.(?:output_text|refusal)\.delta$/.test(type) && delta) {
      this.hasShownText = true;
      this.content.add(delta);
    } else if (/^response\.reasoning(?:_summary)?_text\.delta$/.test(type) && delta) {
      this.hasShownReasoning = true;
      this.content.noteReasoning();
      this.emit({ type: 'reasoning_delta', text: delta });
    }
  }

  finish(): Reply {
    const { status, output, incomplete_details: details } = this.response ?? {};
    if (!this.response)
      throw new ModelError('model_bad_reply', "The model's reply is not a finished response. Check model.api.");
    const usage = this.response.usage ? toUsage(this.response.usage) : undefined;
    if (details?.reason === 'content_filter')
      throw new ModelError('model_rejected', "The provider's filter ended the reply.", { usage });
    if (status && status !== 'completed' && status !== 'incomplete') throw new Refusal(`the response is ${status}`);
    const truncated = status === 'incomplete';
    const all = output?.length ? output : this.finishedItems;
    // Commentary is the text only of a reply that has nothing else.
    const hasMore = !all.every(isAside);
    const calls: ModelCall[] = [];
    const items: ReasoningItem[] = [];
    let phase: Item['phase'];
    for (const item of all) {
      if (item.type === 'function_call') {
        const text = typeof item.arguments === 'string' ? item.arguments : JSON.stringify(item.arguments ?? {});
        calls.push({ id: item.call_id, name: item.name ?? '', arguments: argumentText([text], truncated) });
      } else if (item.type === 'message' && item.phase === 'commentary' && hasMore) {
        items.push({ callsBefore: calls.length, item: messageItem(joinedText(item.content), item.phase) });
      } else if (item.type === 'message') {
        phase = item.phase;
        if (!this.hasShownText) this.content.add(joinedText(item.content));
      } else if (item.type === 'reasoning') {
        const text = joinedText(item.summary) || joinedText(item.content ?? undefined);
        if (text && !this.hasShownReasoning) this.emit({ type: 'reasoning_delta', text });
        // Nothing is stored on the server, so an item that is only an id would be refused.
        if (item.encrypted_content || item.content?.length) items.push({ callsBefore: calls.length, item });
      }
    }
    const origin = withoutUndefined({ items: items.length ? items : undefined, phase: phase ?? undefined });
    return {
      type: 'reply',
      text: this.finishText(all),
      calls,
      truncated,
      usage,
      ...this.content.doubt,
      providerData: { origin },
    };
  }

  /** A server may name a message's phase only once it is done, when its text has been shown. */
  private finishText(items: Item[]): string {
    const shown = this.content.finish();
    const messages = items.filter(({ type }) => type === 'message');
    const isLate =
      this.hasShownText && this.commentary.size === 0 && messages.some(({ phase }) => phase === 'commentary');
    if (!isLate || items.every(isAside)) return shown;
    this.emit({ type: 'text_withdrawn' });
    return joinedText(messages.flatMap((item) => (isAside(item) ? [] : (item.content ?? []))));
  }
}
