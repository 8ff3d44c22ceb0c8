import type { ModelCall } from '../../model/model.js';
import type { RunFeature } from '../../run/feature.js';
import { readableJson } from '../../schema/arguments/loose-json.js';
import { isJsonObject, parseArguments, writeJson } from '../../schema/arguments/parse-arguments.js';
import { CALL_LOADED } from '../../tools/search/built-ins.js';
import { CallFailure } from '../../types/errors.js';
import type { Message } from '../../types/messages.js';
import { bareToolName } from '../../util/portable-names.js';
import { untilStopped } from '../../util/stop-signal.js';
import { withLaterTools } from './later-tools.js';

/** The call of the tool itself. One that cannot be read stays as it is, and is refused with the right form. */
function unwrapped(call: ModelCall): ModelCall {
  if (bareToolName(call.name) !== CALL_LOADED) return call;
  const given = parseArguments(readableJson(call.arguments) ?? call.arguments, false);
  if (given instanceof CallFailure) return call;
  const { name, arguments: written, ...stray } = given;
  const args = written ?? {};
  if (typeof name !== 'string' || Object.keys(stray).length > 0) return call;
  if (typeof args === 'string') return { ...call, name, arguments: args };
  return isJsonObject(args) ? { ...call, name, arguments: writeJson(args) } : call;
}

function wrapped(message: Message, isLoaded: (name: string) => boolean): Message {
  if (message.role !== 'assistant' || !message.tool_calls?.some((call) => isLoaded(call.function.name))) return message;
  const calls = message.tool_calls.map((call) => {
    const { name, arguments: args } = call.function;
    const both = `{"name":${JSON.stringify(name)},"arguments":${args}}`;
    return isLoaded(name) ? { ...call, function: { name: CALL_LOADED, arguments: both } } : call;
  });
  return { ...message, tool_calls: calls };
}

/**
 * Tools come first in a prompt, so a change of their list makes all of it cost in full again. The list therefore stays,
 * and later tools are described in the messages. Only the provider sees this: the run has each call under its own name.
 */
export const routing: RunFeature = {
  aroundRequest({ settings: { toolset }, stop }, exchange, next) {
    const { request } = exchange;
    if (!toolset.isRouted || !request.tools.some((tool) => tool.function.name === CALL_LOADED)) return next(exchange);
    const listed = new Set(request.tools.map((tool) => tool.function.name));
    const isLoaded = (name: string): boolean => !listed.has(name) && !!toolset.find(name);
    return untilStopped(withLaterTools(toolset.shortlist, request.messages), stop)
      .then((all) => next({ ...exchange, request: { ...request, messages: all.map((one) => wrapped(one, isLoaded)) } }))
      .then((reply) => ({ ...reply, calls: reply.calls.map(unwrapped) }));
  },
};
