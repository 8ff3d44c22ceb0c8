import { parsePlan } from '../../plan/parse/syntax.js';
import { statusIn } from '../../prompt/answers.js';
import { withoutMiddle } from '../../prompt/excerpt.js';
import { RUN_PLAN } from '../../tools/options.js';
import { attachmentsIn, isAttachment, withoutImages } from '../../types/attachments.js';
import { type Message, type MessageToolCall, textOf } from '../../types/messages.js';
import { parseOrUndefined } from '../../util/json.js';
import { listOf } from '../../util/text.js';

const MOST_IMAGES = 3;
/** An image is many characters and few tokens, so images are limited by their number. */
export const historyChars = (messages: readonly Message[]): number =>
  JSON.stringify(withoutImages(messages as Message[])).length;

/**
 * Gathers the earlier runs of a conversation, newest first, for as long as they fit. A run that would take over half of
 * the room is cut down first, and gets only what the runs before it leave, so that it does not hide them.
 */
export class History {
  isFull = false;
  private readonly runs: { all: Message[]; shown: Message[] }[] = [];
  private room: number;
  private imagesLeft = MOST_IMAGES;

  constructor(private readonly maxChars: number) {
    this.room = maxChars;
  }

  get isEmpty(): boolean {
    return this.runs.length === 0;
  }

  /** The size of the runs so far. */
  get chars(): number {
    return this.maxChars - this.room;
  }

  addEarlier(messages: Message[]): void {
    if (this.isFull || messages.length === 0) return;
    const { maxChars, runs } = this;
    const all = this.imagesLeft > 0 ? messages : withoutImages(messages);
    const size = historyChars(all);
    const shown = size > maxChars / 2 ? shortened(all, maxChars / (runs.length === 0 ? 2 : 8)) : all;
    const shownSize = shown === all ? size : historyChars(shown);
    this.isFull = shownSize > this.room;
    if (this.isFull) return;
    runs.push({ all, shown });
    this.room -= shownSize;
    for (const message of all) this.imagesLeft -= attachmentsIn(message);
  }

  /** `reserved` is taken by something else, and is not filled with more of a large run. */
  messages(reserved: number): Message[] {
    const kept = [...this.runs];
    let room = this.room - reserved;
    while (room < 0 && kept.length > 1) room += historyChars(kept.pop()!.shown);
    room = Math.max(0, room);
    const runs = kept.map(({ all, shown }, age) => {
      if (shown === all) return all;
      room += historyChars(shown);
      // An older run that filled what is left would be cut anew in each prompt, and so defeat the provider's cache.
      const more = historyChars(all) <= room ? all : age === 0 ? shortened(all, room) : shown;
      room -= historyChars(more);
      return more;
    });
    return runs.reverse().flat();
  }
}

/** The run's question, and as many of its last exchanges as fit. A call is never parted from its answer. */
function shortened(messages: Message[], maxChars: number): Message[] {
  const asked = messages.findLastIndex(({ role }) => role === 'user');
  if (asked < 0) return [];
  const question = withTextCut(messages[asked]!, maxChars / 4);
  let room = maxChars - historyChars([question]);
  if (room < 0) return [];

  let start = messages.length;
  for (let index = start - 1; index > asked && (room -= historyChars([messages[index]!])) >= 0; index--) {
    if (messages[index]!.role !== 'tool') start = index;
  }
  const kept = [question, ...messages.slice(start)];
  if (start < messages.length || start === asked + 1) return kept;
  const rest = messages.slice(asked + 1);
  const said = [callsNote(rest), rest.at(-1)!.role === 'assistant' ? textOf(rest.at(-1)!.content) : '']
    .join(' ')
    .trim();
  const withEnd = [question, withTextCut({ role: 'assistant', content: said }, maxChars / 4)];
  return said && historyChars(withEnd) <= maxChars ? withEnd : kept;
}

function withTextCut(message: Message, maxChars: number): Message {
  const text = withoutMiddle(textOf(message.content), maxChars);
  const images = Array.isArray(message.content) ? message.content.filter(isAttachment) : [];
  return { role: message.role, content: images.length > 0 ? [{ type: 'text', text }, ...images] : text } as Message;
}

/** The messages before `from`, and a note of the calls in the rest, since those may have been writes. */
export function withoutEnd(messages: Message[], from: number): Message[] {
  if (from === 0) return [];
  const note = ['(What came next is left out.)', callsNote(messages.slice(from))].join(' ').trim();
  return [...messages.slice(0, from), { role: 'assistant', content: note }];
}

export function callsNote(messages: readonly Message[]): string {
  const names = new Map<string, string>();
  const lines = new Set<string>();
  for (const message of messages) {
    if (message.role === 'tool') lines.add(`${names.get(message.tool_call_id)}: ${statusIn(message)}`);
    for (const call of (message.role === 'assistant' && message.tool_calls) || []) names.set(call.id, nameOfCall(call));
  }
  return lines.size > 0 ? `(Calls made: ${listOf(lines)}.)` : '';
}

function nameOfCall({ function: { name, arguments: args } }: MessageToolCall): string {
  if (name !== RUN_PLAN) return name;
  const { requests } = parsePlan(parseOrUndefined(args), '', Infinity);
  return `${name} of ${[...new Set(requests.map(({ toolName }) => toolName))].join(' + ')}`;
}
