import { hasToolImage } from '../../../types/attachments.js';
import { type AssistantMessage, type Message, textOf, withoutOrigin } from '../../../types/messages.js';
import { IMAGES_BRIDGE, moveToolImages } from '../../move-images.js';
import { toolFormat } from '../../offered-tools.js';
import { type BodyParts, encodeTool, serialiseBody, toolChoiceFor } from './body.js';
import type { Demands } from './demands.js';
import { assistantFor } from './history.js';

const serialise = toolFormat((tool) => encodeTool({ type: 'function', function: tool }));

export function chatBody(parts: BodyParts): Buffer {
  const { options, history, tools, demands } = parts;
  const { name: model, stream = true, params } = options;
  const fields = {
    model,
    // Without this, most servers report no usage for a stream.
    ...(stream && { stream, stream_options: demands.noStreamOptions ? null : { include_usage: true } }),
    ...params,
    tool_choice: toolChoiceFor(parts, (name) => ({ type: 'function', function: { name } })),
    messages: withImagesAfterResults(history, demands).map(toWire),
  };
  return serialiseBody(
    fields,
    tools.map((tool) => serialise(tool, demands)),
  );
}

function toWire(message: Message): object {
  if (!('thinking' in message)) return withoutOrigin(message);
  const { thinking = [], content, ...rest } = withoutOrigin(message) as AssistantMessage;
  return { ...rest, content: [...thinking, ...(content ? [{ type: 'text', text: textOf(content) }] : [])] };
}

function withImagesAfterResults(history: Message[], demands: Demands): Message[] {
  if (!history.some(hasToolImage)) return history;
  const bridge = assistantFor(IMAGES_BRIDGE, [], false, demands);
  return moveToolImages(history, bridge);
}
