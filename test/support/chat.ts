import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';

/** `useChat` without React. */
export function chatAt(url, body?, options = {}, chatOptions = {}) {
  const seen: string[] = [];
  const state = {
    status: 'ready',
    messages: [] as any[],
    pushMessage: (message) => state.messages.push(message),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => seen.push(JSON.stringify((state.messages[index] = structuredClone(message)))),
    snapshot: (value) => structuredClone(value),
  };
  const transport = new DefaultChatTransport({ api: `${url}/chat`, headers: { 'x-user': 'u1' }, body, ...options });
  const chat = new (class extends AbstractChat<any> {})({
    state: state as any,
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    ...chatOptions,
  });
  return { chat, seen, parts: () => chat.lastMessage.parts.filter(({ type }) => type !== 'step-start') };
}
