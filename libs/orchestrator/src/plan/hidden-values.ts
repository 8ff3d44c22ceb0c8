import { type CallRecord, type CallRecords, gaveResult } from '../core/call-record.js';
import { isObject, type Json } from '../core/json.js';
import { pickFields } from './show.js';
import type { Step } from './step.js';

const HIDDEN = '[hidden]';
const ID_LIKE = /[\w@.+-]*[\d@][\w@.+-]*(?<!\.)/g;
const MOST_VALUES = 10_000;

const texts = new WeakMap<CallRecord, { whole: string; shown: string }>();

function textsOf(call: CallRecord): { whole: string; shown: string } {
  const { show, outcome: { result = null } = {} } = call;
  if (!texts.has(call)) {
    const whole = JSON.stringify(result);
    texts.set(call, {
      whole,
      shown: !show ? whole : show.length ? JSON.stringify(pickFields(result, show).shown) : '',
    });
  }
  return texts.get(call)!;
}

function scalarsIn(value: Json): string[] {
  const found: string[] = [];
  for (const pending = [value]; pending.length > 0 && found.length < MOST_VALUES;) {
    const next = pending.pop();
    if (typeof next === 'string' || typeof next === 'number') found.push(String(next));
    else if (typeof next === 'object' && next) for (const part of Object.values(next)) pending.push(part);
  }
  return found;
}

/** What `show` has kept from the model of the results that a step reads. No error or note may give that away. */
export class HiddenValues {
  constructor(private readonly sources: readonly CallRecord[]) {}

  /** A workflow's steps keep their errors whole, since the model is shown only the workflow's own. */
  static of({ id, needs }: Pick<Step, 'id' | 'needs'>, calls: CallRecords): HiddenValues {
    const sources = calls.get(id)?.workflow ? [] : needs.flatMap((need) => calls.get(need.id) ?? []);
    return new HiddenValues(sources);
  }

  get hasAny(): boolean {
    return this.sources.some(({ show }) => show);
  }

  /** Of an object, the fields that the model has been shown. Of anything else, all or nothing. */
  shownPartOf(value: Json): Json | undefined {
    if (!this.hasAny || this.isShown(JSON.stringify(value))) return value;
    const fields = isObject(value) ? Object.entries(value) : [];
    const shown = fields.filter(([name, field]) => this.isShown(`${JSON.stringify(name)}:${JSON.stringify(field)}`));
    return shown.length > 0 ? Object.fromEntries(shown) : undefined;
  }

  /** A tool's error often quotes its arguments, or an id from inside one. */
  takeOutOf(message: string, args: Json): string {
    if (!this.hasAny) return message;
    const given = scalarsIn(args);
    const parts = (message.match(ID_LIKE) ?? []).filter((part) => given.some((value) => value.includes(part)));
    const quoted = [...new Set([...given, ...parts])].filter(
      (value) => value && message.includes(value) && this.isHidden(value),
    );
    return quoted
      .sort((a, b) => b.length - a.length)
      .reduce((rest, value) => rest.replace(asWholeWord(value), HIDDEN), message);
  }

  private isShown(json: string): boolean {
    return this.sources.some((call) => gaveResult(call) && asWholeWord(json).test(textsOf(call).shown));
  }

  private isHidden(value: string): boolean {
    const json = JSON.stringify(value).slice(1, -1);
    return this.sources.some((call) => call.show && textsOf(call).whole.includes(json)) && !this.isShown(json);
  }
}

/** So that the 7 of an argument is not found in 1970. */
function asWholeWord(text: string): RegExp {
  const escaped = text
    .slice(0, 5_000)
    .replace(/[^\w\s]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return new RegExp(
    `${/^\w/.test(text) ? '(?<![\\w])' : ''}${escaped}${/\w$/.test(text) && text.length <= 5_000 ? '(?!\\w)' : ''}`,
    'g',
  );
}
