import { isAttachment } from '../types/attachments.js';
import { type AssistantMessage, type ContentPart, type Message, textOf } from '../types/messages.js';

const IMAGES_NOTE: ContentPart = {
  type: 'text',
  text: 'These are the images in the results of those calls. They are not from the user.',
};

/** Mistral takes nothing but the assistant after a tool's answer. */
export const IMAGES_BRIDGE: AssistantMessage = { role: 'assistant', content: '(I will look at the images.)' };

/** For an API whose tool messages are only text: each turn's images follow its results, in a message of the user's role. */
export function moveToolImages(messages: readonly Message[], bridge: Message = IMAGES_BRIDGE): Message[] {
  let images: ContentPart[] = [];
  return messages.flatMap((message, index): Message[] => {
    if (message.role !== 'tool') return [message];
    if (Array.isArray(message.content)) images.push(...message.content.filter(isAttachment));
    const asText = { ...message, content: textOf(message.content) };
    if (images.length === 0 || messages[index + 1]?.role === 'tool') return [asText];
    const content = [IMAGES_NOTE, ...images];
    images = [];
    return [asText, bridge, { role: 'user', content }];
  });
}
