import { CallFailure } from '../core/errors.js';
import { canonicalJson, type Json, type JsonObject, type Path, setOwn } from '../core/json.js';
import { quote } from '../core/text.js';
import { ComposedText, isJsonObject } from '../schema/parse-arguments.js';
import { repair } from '../schema/repair.js';
import type { JsonSchema } from '../schema/validator.js';
import type { Tool } from '../tools/tool.js';
import { type CallNames, type Reference, refuseMiswritten, splitReferences } from './references.js';

/** A place in the arguments that is filled from other calls. */
export interface Slot {
  path: Path;
  /** A lone reference keeps its value's type. Anything else is joined as text. */
  parts: (string | Reference)[];
}

/** Arguments with their references found. Each slot's place in `args` still holds what was written. */
export interface Template {
  args: JsonObject;
  slots: Slot[];
}

function mentionsReference(value: unknown): boolean {
  if (typeof value === 'string') return value.includes('${');
  if (!Array.isArray(value) && !isJsonObject(value)) return false;
  return Object.entries(value).some(([key, child]) => key.includes('${') || mentionsReference(child));
}

/** The template of a tool's arguments. A list sent as JSON text is decoded first, so that its references are found in place. */
export function parseCallTemplate(
  args: JsonObject,
  tool: Tool | undefined,
  names: CallNames,
  onFault: (fault: CallFailure) => void,
): Template {
  if (names.author.is === 'client' || (!names.item && tool?.references === false)) return { args, slots: [] };
  if (mentionsReference(args)) return parseTemplate(tool ? repair(args, tool.offered).args : args, names, onFault);
  return names.item ? parseTemplate(args, names, onFault) : { args, slots: [] };
}

/** Finds every reference. Those that are wrong go to `onFault`, so that all of them can be reported. */
export function parseTemplate(args: JsonObject, names: CallNames, onFault: (fault: CallFailure) => void): Template {
  const slots: Slot[] = [];

  function split(text: string): (string | Reference)[] | undefined {
    try {
      if (names.item) refuseMiswritten(text, names);
      return text.includes('${') ? splitReferences(text, names) : [text];
    } catch (error) {
      if (!(error instanceof CallFailure)) throw error;
      onFault(error);
      return undefined;
    }
  }

  function visit(value: Json, path: Path): Json {
    if (typeof value === 'string') {
      const parts = split(value);
      if (parts?.every((part) => typeof part === 'string')) return parts.join('');
      slots.push({ path, parts: parts ?? [] });
    }
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...path, index]));
    if (!isJsonObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, child]) => {
        if (key.includes('${') && split(key)?.some((part) => typeof part !== 'string')) {
          onFault(new CallFailure('invalid_reference', `The key ${quote(key)} holds a reference. Only values can.`));
        }
        return [key, visit(child, [...path, key])];
      }),
    );
  }

  return { args: visit(args, []) as JsonObject, slots };
}

export function referencesOf(slots: readonly Slot[]): Reference[] {
  return slots.flatMap(({ parts }) => parts.filter((part) => typeof part !== 'string'));
}

/** Equal for templates that give the same arguments. */
export function keyOfTemplate({ args, slots }: Template, schema: JsonSchema): string {
  const targets = referencesOf(slots).map(({ callId, text }) => `${callId} ${text}`);
  return canonicalJson([repair(args, schema).args, targets.sort()]);
}

/**
 * Fills the slots, once: what a result brings in is never searched for references.
 * A lone reference that reads as `undefined` leaves its field out.
 */
export function fillTemplate(
  { args, slots }: Template,
  read: (reference: Reference) => Json | undefined,
  maxBytes: number,
): JsonObject {
  let bytes = Buffer.byteLength(JSON.stringify(args));
  const checkSize = (): void => {
    if (bytes > maxBytes) throw new CallFailure('too_large', `The arguments are over the limit of ${maxBytes} bytes.`);
  };
  const counted = (reference: Reference): [Json | undefined, string] => {
    const value = read(reference);
    const text = typeof value === 'string' ? value : jsonWithin(value, maxBytes);
    bytes += Buffer.byteLength(text);
    checkSize();
    return [value, text];
  };

  checkSize();
  const filled = { ...args };
  const copied = new Set<unknown>([filled]);
  for (const { path, parts } of slots) {
    const [first] = parts;
    const value =
      parts.length === 1 && typeof first === 'object'
        ? counted(first)[0]
        : new ComposedText(parts.map((part) => (typeof part === 'string' ? part : counted(part)[1])).join(''));
    if (value !== undefined) setAt(filled, path, value, copied);
  }
  return filled;
}

function jsonWithin(value: Json | undefined, maxBytes: number): string {
  if (!Array.isArray(value)) return JSON.stringify(value) ?? '';
  // A path can list one large value many times, so stop as soon as the limit is passed.
  let text = '';
  for (const item of value) {
    text += (text ? ',' : '') + JSON.stringify(item);
    if (text.length > maxBytes) break;
  }
  return `[${text}]`;
}

/** Copies the containers along the path, each once, so that the template can be filled again. */
function setAt(root: object, path: Path, value: unknown, copied: Set<unknown>): void {
  let parent = root as Record<string, unknown>;
  for (const key of path.slice(0, -1)) {
    let child = parent[key] as object;
    if (!copied.has(child)) {
      child = Array.isArray(child) ? [...child] : { ...child };
      copied.add(child);
      setOwn(parent, key, child);
    }
    parent = child as Record<string, unknown>;
  }
  setOwn(parent, path.at(-1)!, value);
}
