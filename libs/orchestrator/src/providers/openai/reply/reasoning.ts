import type { AssistantMessage } from '../../../types/messages.js';
import { withoutUndefined } from '../../../util/json.js';
import type { WirePart } from './chat-reader.js';

type Fields = Pick<AssistantMessage, 'reasoning_content' | 'reasoning' | 'reasoning_details'>;
type Block = Record<string, unknown>;

/** Joins a reply's reasoning, to send it back under the names that it came with. */
export class Reasoning {
  private readonly fields: Fields = {};
  private thought?: { text: string; signature?: string };

  /** Returns the new text to show. Servers that use several of the fields put the same text in each. */
  add(delta: { [Name in keyof Fields]?: unknown }): string {
    const { fields } = this;
    let shown = '';
    for (const name of ['reasoning_content', 'reasoning'] as const) {
      const text = delta[name];
      if (typeof text !== 'string') continue;
      fields[name] = (fields[name] ?? '') + text;
      shown ||= text;
    }
    for (const fragment of Array.isArray(delta.reasoning_details) ? (delta.reasoning_details as Block[]) : []) {
      this.addFragment(fragment);
      shown ||= [fragment.text, fragment.summary].find((text) => typeof text === 'string') ?? '';
    }
    return shown;
  }

  /** Mistral sends its reasoning as parts of the content. Returns the new text to show. */
  addThinking({ thinking = '', signature }: WirePart): string {
    const text = Array.isArray(thinking) ? thinking.map((part) => part.text).join('') : (thinking ?? '');
    this.thought = { text: (this.thought?.text ?? '') + text, signature: signature ?? this.thought?.signature };
    return text;
  }

  finish(): Fields & Pick<AssistantMessage, 'thinking'> {
    const { text, signature } = this.thought ?? {};
    const thinking = text
      ? [withoutUndefined({ type: 'thinking', thinking: [{ type: 'text', text }], signature })]
      : undefined;
    return withoutUndefined({ ...this.fields, thinking });
  }

  /** A signature comes last, and is valid only for the whole block. */
  private addFragment(fragment: Block): void {
    const blocks = (this.fields.reasoning_details ??= []);
    const block = blocks.findLast(({ type, index }) => type === fragment.type && index === fragment.index);
    if (!block || 'data' in fragment || (block.signature && fragment.text)) return void blocks.push({ ...fragment });
    for (const [key, value] of Object.entries(fragment)) {
      const isText = (key === 'text' || key === 'summary') && typeof block[key] === 'string';
      if (value !== null && value !== '') block[key] = isText ? `${block[key] as string}${value as string}` : value;
    }
  }
}
