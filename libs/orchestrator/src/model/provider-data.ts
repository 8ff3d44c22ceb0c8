import { map } from 'rxjs';
import { withoutOrigin, withoutProviderData } from '../core/messages.js';
import { digestOf } from '../core/portable-names.js';
import { type ChatModel, type Reply, wrapModel } from './model.js';

/** Marks a model's `providerData` as its own, and shows it no other provider's. The built-in model does both itself. */
export function withOwnProviderData(model: ChatModel): ChatModel {
  return wrapModel(model, (request, signal) => {
    const { name, host, provider = digestOf(`${host} ${name}`, 8) } = model.info ?? {};
    const messages = request.messages.map((message) =>
      'origin' in message && message.origin?.provider !== provider
        ? withoutProviderData(message)
        : withoutOrigin(message),
    );
    const marked = (reply: Reply): Reply =>
      reply.providerData || reply.calls.some(({ providerData }) => providerData)
        ? { ...reply, providerData: { origin: { provider }, ...reply.providerData } }
        : reply;
    return model
      .stream({ ...request, messages }, signal)
      .pipe(map((event) => (event.type === 'reply' ? marked(event) : event)));
  });
}
