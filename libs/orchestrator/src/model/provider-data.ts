import { type Message, type Origin, withoutOrigin, withoutProviderData } from '../types/messages.js';
import { withoutUndefined } from '../util/json.js';
import { digestOf } from '../util/portable-names.js';
import { type ChatModel, mapReply, type Reply, wrapModel } from './model.js';

/**
 * Marks a model's `providerData` as its own, and shows it no other provider's. The built-in model does both itself, so
 * where one is wrapped, its mark is kept inside this one.
 */
export function withOwnProviderData(model: ChatModel): ChatModel {
  return wrapModel(model, (request, signal) => {
    const { name, host, provider = digestOf(`${host} ${name}`, 8) } = model.info ?? {};
    const messages = request.messages.map((message): Message => {
      if (!('origin' in message)) return message;
      if (message.origin?.provider !== provider) return withoutProviderData(message);
      return message.origin.inner ? { ...message, origin: message.origin.inner as Origin } : withoutOrigin(message);
    });
    const marked = (reply: Reply): Reply => {
      if (!reply.providerData && !reply.calls.some(({ providerData }) => providerData)) return reply;
      const origin = withoutUndefined({ provider, inner: reply.providerData?.origin });
      return { ...reply, providerData: { ...reply.providerData, origin } };
    };
    return model.stream({ ...request, messages }, signal).pipe(mapReply(marked));
  });
}
