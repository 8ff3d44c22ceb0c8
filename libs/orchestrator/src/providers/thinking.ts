import { hasCallMarkup } from '../model/markup.js';
import type { ModelEvent, Reply } from '../model/model.js';

const THINK = '<think>';
const THINK_END = '</think>';
/** The templates of these models open the reasoning in the prompt. */
const OPENS_IN_PROMPT = /deepseek-r1|qwq|thinking/i;

const NO_TAGS = /claude|gemini|(?:^|\/)(?:gpt-|o\d)/i;

/** What is known of one model. It outlives runs. */
export interface ThinkingHabit {
  /** Its replies begin inside their reasoning, with no opening tag. */
  isOpenAtStart: boolean;
  /** Its makers keep reasoning apart, so a lone closing tag is only text. */
  hasNoTags?: boolean;
}

export const habitOf = (modelName: string): ThinkingHabit => ({
  isOpenAtStart: OPENS_IN_PROMPT.test(modelName) && !NO_TAGS.test(modelName),
  hasNoTags: NO_TAGS.test(modelName),
});

/** How much of the end of `text` may be the start of `tag`. */
function partialLength(text: string, tag: string): number {
  const at = text.indexOf('<', text.length - tag.length + 1);
  if (at < 0) return 0;
  return tag.startsWith(text.slice(at)) ? text.length - at : partialLength(text.slice(at + 1), tag);
}

/** An answer can speak of the tag: in a sentence, in quotes, in code, in JSON or in a call's arguments. */
function isMention(before: string, next: string | undefined, { isOpenAtStart }: ThinkingHabit): boolean {
  const endsLine = /(?:\n|[.!?。！？]) ?$/.test(before.slice(-2)) || next === '\n';
  return (
    (!endsLine && (!isOpenAtStart || /[ `“「'"(*]$/.test(before.slice(-1)))) ||
    before.trimStart().startsWith('{') ||
    before.includes(THINK) ||
    hasCallMarkup(before) ||
    before.split('```').length % 2 === 0
  );
}

/**
 * A reply's text, without the reasoning that a server with the wrong parser leaves at its start. Text is held back only
 * while it could still be that.
 */
export class ThinkingFilter {
  /** Set if what came before a lone closing tag was taken for reasoning, though the model was not known to write so. */
  doubt?: Pick<Reply, 'isTextGuessed'>;
  private mode: 'start' | 'thinking' | 'unsure' | 'answer' = 'start';
  private shown = '';
  private held = '';
  /** Text that is not shown, since by the model's habit it is reasoning. */
  private withheld = '';
  private hasThought = false;

  constructor(
    private readonly emit: (event: ModelEvent) => void,
    private readonly habit: ThinkingHabit,
  ) {}

  /** The server has sent reasoning apart from the text, so it has the right parser. */
  noteReasoning(): void {
    this.hasThought = true;
  }

  add(piece: string): void {
    this.held += piece;
    if (this.mode === 'start' && piece.trim()) this.start();
    if (this.mode === 'thinking') this.think();
    if (this.mode === 'unsure') this.watchForEnd();
    if (this.mode === 'answer') this.show(this.take(this.held.length));
  }

  finish(): string {
    // A reply can end with the tag, as when its calls follow.
    if (this.mode === 'unsure' && this.held === THINK_END)
      this.watchForEnd(/[ `]$/.test(this.shown + this.withheld) ? '' : '\n');
    if (this.mode === 'thinking') return '';
    const rest = this.withheld + this.held;
    if (this.withheld) this.habit.isOpenAtStart = false;
    if (this.shown || rest.trim()) this.show(rest);
    return this.shown;
  }

  private start(): void {
    const text = this.held.trimStart();
    const tag = [THINK, THINK_END].find((one) => text.startsWith(one));
    if (tag) [this.mode, this.held] = ['thinking', tag === THINK ? text.slice(THINK.length) : text];
    else if (THINK.startsWith(text) || THINK_END.startsWith(text)) return;
    else if (this.hasThought) [this.mode, this.held] = ['answer', text];
    else this.mode = this.habit.hasNoTags ? 'answer' : 'unsure';
  }

  private think(): void {
    const end = this.held.indexOf(THINK_END);
    const text = this.take(end < 0 ? this.held.length - partialLength(this.held, THINK_END) : end);
    if (text) this.emit({ type: 'reasoning_delta', text });
    if (end >= 0) this.startAnswer();
  }

  private watchForEnd(last?: string): void {
    const end = this.held.indexOf(THINK_END);
    const text = this.take(end < 0 ? this.held.length - partialLength(this.held, THINK_END) : end);
    if (this.habit.isOpenAtStart || this.withheld || end >= 0) this.withheld += text;
    else this.show(text);
    const next = this.held[THINK_END.length] ?? last;
    if (end < 0 || next === undefined) return;
    const before = this.shown + this.withheld;
    if (isMention(before, next, this.habit))
      [this.mode, this.held, this.withheld] = ['answer', this.withheld + this.held, ''];
    else {
      if (this.shown) this.emit({ type: 'text_withdrawn' });
      this.emit({ type: 'reasoning_delta', text: before });
      if (!this.habit.isOpenAtStart) this.doubt = { isTextGuessed: true };
      [this.shown, this.withheld, this.habit.isOpenAtStart] = ['', '', true];
      this.startAnswer();
    }
  }

  private startAnswer(): void {
    [this.mode, this.hasThought, this.held] = ['start', true, this.held.slice(THINK_END.length).trimStart()];
    if (this.held) this.mode = 'answer';
  }

  private take(length: number): string {
    const taken = this.held.slice(0, length);
    this.held = this.held.slice(length);
    return taken;
  }

  private show(text: string): void {
    this.shown += text;
    if (text) this.emit({ type: 'text_delta', text });
  }
}
