import type { CallDelta, ReasoningDelta, Reply, TextDelta } from '../../model/model.js';
import type { ModelExchange, OnEvent } from '../../run/turn/ask-model.js';
import { maskMessage } from './mask-messages.js';
import type { Masks } from './masks.js';
import { restoreArguments, TextRestorer, Uncut, unissuedIn } from './restore.js';
/** The one exit and the one entrance: no request leaves with a private value, and no reply comes in with a placeholder. */
export async function maskedExchange(
  masks: Masks,
  { request, onEvent, answersInJson }: ModelExchange,
  next: (exchange: ModelExchange) => Promise<Reply>,
): Promise<Reply> {
  const streams = new Map<string | number, { uncut: Uncut; pass: (text: string) => void }>();
  const open = (first: TextDelta | ReasoningDelta | CallDelta): ((text: string) => void) => {
    if (first.type !== 'call_delta') {
      const restorer = new TextRestorer(masks, answersInJson && first.type === 'text_delta');
      return (text) => onEvent({ ...first, text: restorer.restore(text) });
    }
    let isSound = true;
    return (text) =>
      (isSound &&= !unissuedIn(masks, text)) && onEvent({ ...first, arguments: restoreArguments(masks, text) });
  };
  const flush = (key: string | number): void => {
    const rest = streams.get(key)?.uncut.rest();
    if (rest) streams.get(key)!.pass(rest);
  };
  const restoring: OnEvent = (event) => {
    if (event.type === 'text_withdrawn') streams.clear();
    if (event.type === 'text_withdrawn' || event.type === 'keep_alive') return onEvent(event);
    const isCall = event.type === 'call_delta';
    const key = isCall ? event.index : event.type;
    if (!streams.has(key)) {
      flush('reasoning_delta');
      streams.set(key, { uncut: new Uncut(isCall), pass: open(event) });
    }
    const { uncut, pass } = streams.get(key)!;
    const text = uncut.add(isCall ? event.arguments : event.text);
    if (text) pass(text);
  };

  const messages = request.messages.map((message) => maskMessage(masks, message));
  const reply = await next({ request: { ...request, messages }, onEvent: restoring, answersInJson });
  for (const key of ['reasoning_delta', 'text_delta']) flush(key);
  const calls = reply.calls.map((call) => ({ ...call, arguments: restoreArguments(masks, call.arguments) }));
  return { ...reply, calls, text: new TextRestorer(masks, answersInJson).restore(reply.text) };
}
