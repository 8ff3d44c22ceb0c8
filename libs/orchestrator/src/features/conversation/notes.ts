import type { AssistantMessage, Message } from '../../types/messages.js';

const NOTE = /^\(Note to self: [^\n]*\)(?:\n|$)/;

/** What a conversation's model is told of things that happened between its runs. `note` becomes one line, and `said` is for the user too. */
export const noteToSelf = (note: string, said = ''): AssistantMessage => ({
  role: 'assistant',
  content: `(Note to self: ${note.replaceAll('\n', ' ')})\n${said}`.trim(),
});

/** For a reader of the conversation, who never heard those notes and may not see the results in them. */
export function withoutNotes(messages: readonly Message[]): Message[] {
  return messages.flatMap((message): Message[] => {
    const { role, content } = message;
    if (role !== 'assistant' || typeof content !== 'string' || !NOTE.test(content)) return [message];
    const said = content.replace(NOTE, '');
    return said || message.tool_calls ? [{ ...message, content: said }] : [];
  });
}
