import type { ModelCall, ModelEvent } from '../../../model/model.js';
import { parseKeepingDigits } from './argument-text.js';

const THINK = '<think>';
const THINK_END = '</think>';
const ENVELOPES = ['<tool_call>', '[TOOL_CALLS]'];

/**
 * A reply's text, without what a server with the wrong parser leaves in it: a `<think>` block at its start, or calls
 * that are all there is. Text is held back only while it could still be one of those.
 */
export class Content {
  private mode: 'undecided' | 'thinking' | 'envelope' | 'text' = 'undecided';
  private text = '';
  private hasThought = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    private readonly mayHoldCalls: boolean,
  ) {}

  add(piece: string): void {
    this.text += piece;
    if (this.mode === 'text') this.emit({ type: 'text_delta', text: piece });
    if (this.mode === 'undecided' && piece.trim()) this.decide();
    if (this.mode === 'thinking') this.think();
  }

  /** `hasCalls` says that the reply has proper calls already. */
  finish(hasCalls: boolean): { text: string; calls: ModelCall[] } {
    if (this.mode === 'thinking') return { text: '', calls: [] };
    const calls = this.mode === 'envelope' && leakedCalls(this.text.trim());
    if (calls) return { text: '', calls: hasCalls ? [] : calls };
    if (this.mode !== 'text' && this.text.trim()) this.emit({ type: 'text_delta', text: this.text });
    return { text: this.text, calls: [] };
  }

  private decide(): void {
    const start = this.text.trimStart();
    const markers = [...(this.hasThought ? [] : [THINK]), ...(this.mayHoldCalls ? ENVELOPES : [])];
    const marker = markers.find((one) => start.startsWith(one));
    if (marker === THINK) [this.mode, this.text] = ['thinking', start.slice(THINK.length)];
    else if (marker) this.mode = 'envelope';
    else if (!markers.some((one) => one.startsWith(start))) {
      if (this.hasThought) this.text = start;
      this.mode = 'text';
      this.emit({ type: 'text_delta', text: this.text });
    }
  }

  private think(): void {
    const end = this.text.indexOf(THINK_END);
    const partialEnd = this.text.indexOf('<', this.text.length - THINK_END.length);
    const shown = this.text.slice(
      0,
      [end, partialEnd].find((at) => at >= 0),
    );
    if (shown) this.emit({ type: 'reasoning_delta', text: shown });
    this.text = this.text.slice(shown.length + (end < 0 ? 0 : THINK_END.length));
    if (end < 0) return;
    [this.mode, this.hasThought] = ['undecided', true];
    this.decide();
  }
}

/** `undefined` if there is prose too. An envelope that cannot be read is still a call, so that the model hears of it. */
function leakedCalls(text: string): ModelCall[] | undefined {
  if (text.startsWith('[TOOL_CALLS]')) return callsIn(text.slice('[TOOL_CALLS]'.length));
  const bodies = text
    .slice('<tool_call>'.length)
    .replace(/<\/tool_call>$/, '')
    .split(/<\/tool_call>\s*<tool_call>/);
  const hasProse =
    bodies.some((body) => body.includes('</tool_call>') && !readCalls(body)) || !/^\s*[{[<]/.test(bodies[0]!);
  return hasProse ? undefined : bodies.flatMap(callsIn);
}

function callsIn(body: string): ModelCall[] {
  const [, name = ''] = /(?:"name"\s*:\s*"|<function=)([^">]{1,200})/.exec(body) ?? [];
  return readCalls(body) ?? [{ name, arguments: `<tool_call>${body}` }];
}

function readCalls(body: string): ModelCall[] | undefined {
  try {
    const calls = [parseKeepingDigits(body)]
      .flat()
      .map(({ name, parameters, arguments: args = parameters ?? {}, ...others }) => {
        const isClear = typeof name === 'string' && Object.keys(others).every((key) => key === 'id' || key === 'type');
        return isClear ? { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) } : undefined;
      });
    return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
  } catch {
    return undefined;
  }
}
