import { CALL_MARKUP, callsInMarkup } from './markup.js';
import type { OpenAITool, Reply } from './model.js';

const JSON_CALL =
  /(?:```\w{0,10}\s{0,9})?(?:\[\s{0,9})?\{\s{0,20}["'](?:name|tool|tool_name|function|action)["']\s{0,2}:\s{0,2}["']([^"'\s]{1,80})["']/g;
const NAMED_IN_JSON = /["'](?:name|tool|tool_name|function|action)["']\s{0,2}:\s{0,2}["']([^"'\s]{1,80})["']/g;
const HAS_ARGUMENTS = /["'](?:arguments|parameters|args|params|input|action_input)["']\s*:/;
const SPECIAL = /[<[{`]/;
/** The end of a text that more pieces could make into the start of a call. */
const UNFINISHED =
  /<[\w|｜▁:]{0,32}(?: \w{0,4})?$|\[[A-Z_]{1,10}$|(?:`{1,3}\w{0,10}\s{0,9})?(?:\[\s{0,9})?(?:\{\s{0,20}(?:["']\w{0,9}(?:["']\s{0,2}(?::\s{0,2}(?:["'][^"'\s]{0,80})?)?)?)?)?$/;
const MOST_UNFINISHED_CHARS = 160;

export const CALL_AS_TEXT =
  'That call was written as text, so nothing ran. To call a tool, make a real tool call. Otherwise answer again.';

/** Finds the calls that a model wrote into the text of one reply, and keeps that text from the user meanwhile. */
export class WrittenCalls {
  /** The reply holds what looks like a call, which cannot be run as it stands. */
  isUnclear = false;
  private held = '';
  private isHoldingRest = false;
  private names?: Set<string>;

  constructor(
    private readonly tools: readonly OpenAITool[],
    private readonly show: (text: string) => void,
  ) {}

  add(piece: string): void {
    if (!this.held && !SPECIAL.test(piece)) return this.show(piece);
    this.held += piece;
    if (this.isHoldingRest) return;
    const { held } = this;
    const starts = [held.search(CALL_MARKUP), this.firstNaming(JSON_CALL, held)].filter((at) => at >= 0);
    this.isHoldingRest = starts.length > 0;
    const tail = Math.max(0, held.length - MOST_UNFINISHED_CHARS);
    const end = this.isHoldingRest ? Math.min(...starts) : tail + held.slice(tail).search(UNFINISHED);
    this.held = held.slice(end);
    if (end > 0) this.show(held.slice(0, end));
  }

  withdraw(): void {
    [this.held, this.isHoldingRest] = ['', false];
  }

  /** A reply that is only markup becomes its calls. Beside real calls, markup is their echo. */
  finish(reply: Reply): Reply {
    const { text, calls } = reply;
    const at = text.search(CALL_MARKUP);
    const inMarkup =
      at < 0 || (reply.isTextGuessed && calls.length === 0)
        ? undefined
        : callsInMarkup(calls.length > 0 ? text.slice(at) : text, this.tools);
    if (inMarkup)
      return {
        ...reply,
        text: text.slice(0, at).trim() && text.slice(0, at),
        calls: calls.length > 0 ? calls : inMarkup,
      };
    this.isUnclear = calls.length === 0 && (at >= 0 ? this.namesTool(text.slice(at)) : this.holdsJsonCall(text));
    if (!this.isUnclear) this.release();
    return reply;
  }

  /** Shows what was held back. */
  release(): void {
    if (this.held) this.show(this.held);
    this.withdraw();
  }

  private holdsJsonCall(text: string): boolean {
    return HAS_ARGUMENTS.test(text) && this.firstNaming(NAMED_IN_JSON, text) >= 0;
  }

  private namesTool(text: string): boolean {
    return this.tools.some(({ function: { name } }) => text.includes(name));
  }

  private firstNaming(pattern: RegExp, text: string): number {
    for (const { 1: name, index } of text.matchAll(pattern)) {
      this.names ??= new Set(this.tools.map((tool) => tool.function.name));
      if (this.names.has(name!.replace(/^functions\./, ''))) return index;
    }
    return -1;
  }
}
