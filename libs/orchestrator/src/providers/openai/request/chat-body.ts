import { withoutOrigin } from '../../../core/messages.js';
import { type BodyParts, serialiseBody, toolChoiceFor, toolSerialiser } from './body.js';

const serialise = toolSerialiser((tool) => ({ type: 'function', function: tool }));

export function chatBody(parts: BodyParts): string {
  const { options, history, tools, demands } = parts;
  const { name: model, stream = true, params } = options;
  const fields = {
    model,
    // Without this, most servers report no usage for a stream.
    ...(stream && { stream, stream_options: demands.noStreamOptions ? null : { include_usage: true } }),
    ...params,
    tool_choice: toolChoiceFor(parts, (name) => ({ type: 'function', function: { name } })),
    messages: history.map(withoutOrigin),
  };
  return serialiseBody(fields, tools.map(serialise));
}
