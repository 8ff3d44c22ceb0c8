import type { ModelRequest } from '../../model/model.js';
import { hasToolImage, isAttachment, urlOf } from '../../types/attachments.js';
import { ModelError } from '../../types/errors.js';
import {
  type AssistantMessage,
  type ContentPart,
  type Message,
  textOf,
  type ToolMessage,
} from '../../types/messages.js';
import { isObject, parseKeepingDigits } from '../../util/json.js';
import { digestOf, portableName } from '../../util/portable-names.js';
import { orUndefined, quote } from '../../util/text.js';
import { withTurnsJoined } from '../join-turns.js';
import { moveToolImages } from '../move-images.js';
import { toolFormat } from '../offered-tools.js';
import type { Dialect, ProviderOptions } from './dialect.js';

type Part = { type: string; providerOptions?: ProviderOptions } & Record<string, unknown>;
type PromptEntry = { role: string; content: string | Part[]; providerOptions?: ProviderOptions };

/**
 * The order of a reply's parts, with what the provider attached to each. Its text and calls are only pointed at, so that
 * they are sent back as a hook left them.
 */
export type KeptPart = Part & { /** It stands for the text, or for the next call. */ isPlace?: true };

const BEFORE_CACHE_MARK = 'You can call tools.';
const NOT_FETCHED = '(An image was given here by its address, which this model cannot open.)';

const offered = toolFormat(({ name, description, parameters }) => ({
  type: 'function',
  name,
  description,
  inputSchema: parameters,
}));

/** A request in the AI SDK's provider interface. */
export function toCallOptions(
  { messages, tools }: ModelRequest,
  dialect: Dialect,
): { prompt: PromptEntry[]; tools?: object[] } {
  const { cacheMark: providerOptions, takesToolImages, marksHistoryItself } = dialect;
  const hasTools = tools.length > 0;
  const moved = (hasTools && takesToolImages) || !messages.some(hasToolImage) ? messages : moveToolImages(messages);
  const prompt = toPrompt(
    hasTools ? moved : withTurnsJoined(messages.some(isToolAnswer) ? moved.map(asProse) : moved),
    dialect,
  );
  const functions: object[] = tools.map((tool) => offered(tool, dialect));
  if (providerOptions && hasTools) {
    functions.push({ ...functions.pop(), providerOptions });
    // The next request of the run, or of the conversation, begins with all of this one.
    if (!marksHistoryItself) prompt.at(-1)!.providerOptions = providerOptions;
    if (!dialect.marksTools && prompt[0]!.role !== 'system')
      prompt.unshift({ role: 'system', content: BEFORE_CACHE_MARK });
  }
  const system = prompt.findLast(({ role }) => role === 'system');
  if (system && providerOptions) system.providerOptions = providerOptions;
  return { prompt, ...(hasTools && { tools: functions }) };
}

const isToolAnswer = ({ role }: Message): boolean => role === 'tool';

/** Bedrock takes calls and results only beside tools, and its package would drop them from a request for a summary. */
function asProse(message: Message): Message {
  if (message.role === 'tool')
    return { role: 'user', content: `(The result of a call, not from the user:) ${textOf(message.content)}` };
  if (message.role !== 'assistant') return message;
  const calls = (message.tool_calls ?? []).map(
    ({ function: call }) => `(I called ${call.name} with ${call.arguments}.)`,
  );
  return { role: 'assistant', content: [textOf(message.content), ...calls].filter(Boolean).join('\n') };
}

function toPrompt(messages: readonly Message[], dialect: Dialect): PromptEntry[] {
  const prompt: PromptEntry[] = [];
  const usedIds = new Set<string>();
  let calls = new Map<string, { toolCallId: string; toolName: string }>();
  for (const message of messages) {
    const last = prompt.at(-1);
    if (message.role === 'assistant') {
      calls = new Map();
      for (const { id, function: call } of message.tool_calls ?? []) {
        // Anthropic takes only plain ids, and each once in the whole history. Another provider's may be neither.
        const toolCallId = /^[\w-]{1,64}$/.test(id) && !usedIds.has(id) ? id : digestOf(`${usedIds.size}/${id}`, 9);
        usedIds.add(toolCallId);
        calls.set(id, { toolCallId, toolName: portableName(call.name) });
      }
      const content = assistantParts(message, calls);
      if (content.length > 0) prompt.push({ role: 'assistant', content });
    } else if (message.role === 'tool') {
      const part = { type: 'tool-result', ...calls.get(message.tool_call_id), output: outputOf(message, dialect) };
      if (last?.role === 'tool') (last.content as Part[]).push(part);
      else prompt.push({ role: 'tool', content: [part] });
    } else if (message.role !== 'user' && (last?.role ?? 'system') === 'system') {
      prompt.push({ role: 'system', content: textOf(message.content) });
    } else {
      // Google and Bedrock take system messages only at the start.
      const parts = Array.isArray(message.content) ? message.content : [{ type: 'text', text: message.content }];
      prompt.push({ role: 'user', content: parts.map((part) => userPart(part, dialect)) });
    }
  }
  return prompt;
}

function assistantParts(message: AssistantMessage, named: ReadonlyMap<string, object>): Part[] {
  const kept = (message as { parts?: KeptPart[] }).parts ?? [];
  const text = textOf(message.content);
  const calls = (message.tool_calls ?? []).map(({ id, function: call }): Part => ({
    type: 'tool-call',
    ...named.get(id),
    input: inputOf(call.arguments),
  }));
  const texts: Part[] = text.trim() ? [{ type: 'text', text }] : [];
  const placed = kept.flatMap((part): Part[] => {
    if (!part.isPlace) return [part];
    const own = (part.type === 'text' ? texts : calls).shift();
    return own ? [{ ...own, providerOptions: part.providerOptions }] : [];
  });
  return [...placed, ...texts, ...calls];
}

function inputOf(text: string): unknown {
  const input: unknown = orUndefined(() => (/\d{16}/.test(text) ? parseKeepingDigits(text) : JSON.parse(text)));
  return isObject(input) ? input : {};
}

function outputOf(message: ToolMessage, { version }: Dialect): object {
  if (!hasToolImage(message)) return { type: 'text', value: textOf(message.content) };
  const value = (message.content as ContentPart[]).map((part) => {
    if (!isAttachment(part)) return part;
    const { mediaType, data } = fileOf(part);
    if (version === 'v4' || typeof data !== 'string') return { type: 'file', mediaType, data: taggedData(data) };
    return { type: version === 'v3' ? 'image-data' : 'media', mediaType, data };
  });
  return { type: 'content', value };
}

function userPart(part: ContentPart, { version, takesImageAddresses }: Dialect): Part {
  if (!isAttachment(part)) return { type: 'text', text: part.text };
  const { data, ...file } = fileOf(part);
  if (data instanceof URL && !takesImageAddresses) return { type: 'text', text: NOT_FETCHED };
  return { type: 'file', ...file, data: version === 'v4' ? taggedData(data) : data };
}

const taggedData = (data: string | URL): object =>
  typeof data === 'string' ? { type: 'data', data } : { type: 'url', url: data };

/** From an `image_url` or a `file` part of OpenAI's. The data is base64, or an address that the provider is to fetch. */
function fileOf(part: ContentPart): {
  mediaType: string;
  data: string | URL;
  filename?: string;
} {
  const url = urlOf(part) ?? '';
  const [head, mediaType] = /^data:([^;,]+)[^,]*;base64,/.exec(url) ?? [];
  if (head) return { mediaType: mediaType!, data: url.slice(head.length), filename: part.file?.filename };
  const address = /^https?:/.test(url) ? URL.parse(url) : null;
  if (address) return { mediaType: 'image/*', data: address };
  throw new ModelError(
    'model_rejected',
    `A message has a part of the type ${quote(part.type)}, which holds no data: URL or http address.`,
  );
}
