import { type CallRecord, type CallRecords, gaveResult } from '../../types/call-record.js';
import { isObject, type Json } from '../../util/json.js';
import type { Step } from '../step.js';
import { pickFields } from './show.js';

const HIDDEN = '[hidden]';
/** A word with a digit or an @, which is data and no field's name. */
const ID_LIKE = /(?<![\w@.+-])[\w.+-]*[\d@][\w@.+-]*(?<!\.)/g;
const MOST_CHARS = 2_000;

/** The texts and numbers in a value, and the keys that are ids. */
function valuesIn(value: Json | undefined): Set<string> {
  const found = new Set<string>();
  for (const pending = [value]; pending.length > 0;) {
    const next = pending.pop();
    if (typeof next === 'string' || typeof next === 'number') found.add(String(next));
    else if (Array.isArray(next)) for (const part of next) pending.push(part);
    else
      for (const [key, part] of Object.entries(isObject(next) ? next : {}))
        pending.push(part, /[\d@]/.test(key) ? key : null);
  }
  return found;
}

interface Values {
  shownJson: string;
  shown: Set<string>;
  hidden: Set<string>;
}

const known = new WeakMap<CallRecord, Values>();

function valuesOf(call: CallRecord): Values {
  const { show, outcome: { result = null } = {} } = call;
  if (!known.has(call)) {
    const part = !show ? result : show.length > 0 ? pickFields(result, show).shown : [];
    const shown = valuesIn(part);
    known.set(call, {
      shownJson: JSON.stringify(part),
      shown,
      hidden: new Set([...valuesIn(show && result)].filter((value) => !shown.has(value))),
    });
  }
  return known.get(call)!;
}

/** What `show` has kept from the model of the results that a step reads. No error or note may give that away. */
export class HiddenValues {
  private readonly sources: CallRecord[];

  constructor(sources: readonly CallRecord[]) {
    this.sources = sources.filter(gaveResult);
  }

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
    const isShown = (json: string): boolean => this.sources.some((call) => valuesOf(call).shownJson.includes(json));
    if (!this.hasAny) return value;
    if (!isObject(value))
      return isShown(JSON.stringify(value)) && ![...valuesIn(value)].some((one) => this.isHidden(one))
        ? value
        : undefined;
    const shown = Object.entries(value).filter(([name, field]) =>
      isShown(`${JSON.stringify(name)}:${JSON.stringify(field)}`),
    );
    return shown.length > 0 ? Object.fromEntries(shown) : undefined;
  }

  /** A tool's error often quotes its arguments, in one encoding or another, or only an id from inside one. */
  takeOutOf(message: string, args: Json): string {
    if (!this.hasAny) return message;
    const { whole = [], composed = [] } = Object.groupBy(valuesIn(args), (value) =>
      this.isHidden(value) ? 'whole' : 'composed',
    );
    const text = composed.join('\n');
    // A single character is in almost any text.
    const inText = this.sources.flatMap((call) =>
      [...valuesOf(call).hidden].filter((value) => value.length > 1 && text.includes(value) && this.isHidden(value)),
    );
    const given = [...whole, ...inText].map((value) => value.slice(0, MOST_CHARS).toWellFormed());
    const ids = given.flatMap((value) => value.match(ID_LIKE) ?? []).filter(({ length }) => length > 3);
    const forms = [...given, ...ids].flatMap((value) => [
      value,
      encodeURIComponent(value),
      JSON.stringify(value).slice(1, -1),
    ]);
    // A pattern cannot be of any length.
    for (const value of [...whole, ...inText])
      if (value.length > MOST_CHARS) message = message.replaceAll(value, HIDDEN);
    const lowerCase = message.toLowerCase();
    const quoted = [...new Set(forms)].filter((form) => form.trim() && lowerCase.includes(form.toLowerCase()));
    if (quoted.length === 0) return message;
    return message.replace(
      new RegExp(
        quoted
          .sort((a, b) => b.length - a.length)
          .map(asPattern)
          .join('|'),
        'gi',
      ),
      HIDDEN,
    );
  }

  /** For a message that lists the keys of a hidden result, which may be a map by ids. */
  takeOutOfKeys(message: string): string {
    return this.hasAny
      ? message.replace(/(?<=The keys are: ).*/s, (keys) =>
          keys.replace(ID_LIKE, (key) => (this.isHidden(key) ? HIDDEN : key)),
        )
      : message;
  }

  private isHidden(value: string): boolean {
    const all = this.sources.map(valuesOf);
    return all.some(({ hidden }) => hidden.has(value)) && !all.some(({ shown }) => shown.has(value));
  }
}

/** A short value counts only as a whole word, so that 7 is not found in 1970. */
function asPattern(text: string): string {
  const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return /^\w{1,3}$/.test(text) ? `\\b${escaped}\\b` : escaped;
}
