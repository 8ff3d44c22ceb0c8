import { fairShare, withoutMiddle } from '../../prompt/excerpt.js';
import { withoutImages } from '../../types/attachments.js';
import { type Message, textOf, withoutProviderData } from '../../types/messages.js';
import { cut } from '../../util/text.js';
import { callsNote } from './history.js';

/** What a conversation's runs came to, up to the one at this position. */
export interface HistorySummary {
  text: string;
  upTo: number;
}

const MOST_RESULT_CHARS = 2_000;

/** It quotes users and results, so it gets no more authority than they have. */
export function summaryMessages(text: string | undefined): Message[] {
  if (text === undefined) return [];
  return [{ role: 'user', content: `(Summary so far:) ${text}` }];
}

export const mostSummaryChars = (maxHistoryChars: number): number => Math.floor(maxHistoryChars / 4);

export function summaryRequest(maxChars: number): Message {
  return {
    role: 'user',
    content:
      `Write a summary of this conversation so far, which will replace it, in the user's language and at most ${maxChars} characters. ` +
      'Keep all that an earlier summary says and that still holds. Keep what the user said of themselves, their wishes and limits; ' +
      'names, ids and amounts; what was done, what may have been done, and what is still open. Give only the summary.',
  };
}

/** A run as the summariser gets it: without images or reasoning, and with only the ends of each large result. */
export function forSummary(messages: Message[]): Message[] {
  return withoutImages(messages).map((message): Message => {
    if (message.role === 'tool')
      return { ...message, content: withoutMiddle(textOf(message.content), MOST_RESULT_CHARS) };
    return message.role === 'assistant' ? withoutProviderData(message) : message;
  });
}

/** In the place of a summary that no model will write: the last one, and the start of each message of the user's. */
export function quotedSummary(earlier: string | undefined, messages: readonly Message[], maxChars: number): string {
  const said = messages.flatMap(({ role, content }) => (role === 'user' ? `The user said: ${textOf(content)}` : []));
  const parts = [...(earlier ? [earlier] : []), ...said, callsNote(messages)].filter(Boolean);
  const share = Math.max(
    40,
    fairShare(
      parts.map(({ length }) => length + 1),
      maxChars,
    ),
  );
  return cut(
    parts.map((part) => withoutMiddle(part, part === earlier ? Math.max(share, maxChars / 2) : share - 1)).join('\n'),
    maxChars,
  );
}
