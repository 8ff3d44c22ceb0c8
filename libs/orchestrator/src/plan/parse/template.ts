import { isJsonObject } from '../../schema/arguments/parse-arguments.js';
import { repair } from '../../schema/arguments/repair.js';
import type { JsonSchema } from '../../schema/validator.js';
import type { Tool } from '../../tools/tool.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { canonicalJson } from '../../util/canonical-json.js';
import { type Json, type JsonObject, type Path, setOwn } from '../../util/json.js';
import { noteSize } from '../../util/sizes.js';
import { quote } from '../../util/text.js';
import {
  type CallNames,
  type Reference,
  refuseIfCopiedOrMeant,
  refuseMiswritten,
  splitReferences,
} from './references.js';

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
  /** Of an element of a `forEach`, whose slots are filled already: the bytes that it shares with no other call. */
  ownBytes?: number;
}

/** Rightly written or not. */
const MAY_BE_REFERENCE = /\$\{|\.result|\.items|item\.|args\./;

function mentionsReference(value: unknown): boolean {
  if (typeof value === 'string') return value.includes('${');
  if (!Array.isArray(value) && !isJsonObject(value)) return false;
  if (Array.isArray(value)) return value.some(mentionsReference);
  for (const key in value) if (key.includes('${') || mentionsReference(value[key])) return true;
  return false;
}

/** The template of a tool's arguments. A list sent as JSON text is decoded first, so that its references are found in place. */
export function parseCallTemplate(
  args: JsonObject,
  tool: Tool | undefined,
  names: CallNames,
  onFault: (fault: CallFailure) => void,
): Template {
  if (names.author.is === 'client' || (!names.item && tool?.references === false)) return { args, slots: [] };
  const isWrite = tool && EFFECTS[tool.spec.effect].isWrite;
  if (mentionsReference(args))
    return parseTemplate(tool ? repair(args, tool.offered).args : args, names, onFault, isWrite);
  return names.item ? parseTemplate(args, names, onFault) : { args, slots: [] };
}

/** Finds every reference. Those that are wrong go to `onFault`, so that all of them can be reported. */
export function parseTemplate(
  args: JsonObject,
  names: CallNames,
  onFault: (fault: CallFailure) => void,
  isWrite = false,
): Template {
  const slots: Slot[] = [];

  function split(text: string): (string | Reference)[] | undefined {
    try {
      if (names.item) refuseMiswritten(text, names);
      const parts = text.includes('${') ? splitReferences(text, names) : [text];
      if (isWrite && parts.every((part) => typeof part === 'string')) refuseIfCopiedOrMeant(text, names);
      return parts;
    } catch (error) {
      if (!(error instanceof CallFailure)) throw error;
      onFault(error);
      return undefined;
    }
  }

  const path: (string | number)[] = [];

  /** The same value, if nothing in it has changed. */
  function visit(value: Json): Json {
    if (typeof value === 'string') {
      if (!MAY_BE_REFERENCE.test(value)) return value;
      const parts = split(value);
      if (parts?.every((part) => typeof part === 'string')) return parts.join('');
      slots.push({ path: [...path], parts: parts ?? [] });
    }
    if (!Array.isArray(value) && !isJsonObject(value)) return value;
    let copy: JsonObject | Json[] | undefined;
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      if (typeof key === 'string' && key.includes('${') && split(key)?.some((part) => typeof part !== 'string'))
        onFault(new CallFailure('invalid_reference', `The key ${quote(key)} holds a reference. Only values can.`));
      const child = (value as JsonObject)[key]!;
      path.push(key);
      const visited = visit(child);
      path.pop();
      if (visited !== child) setOwn((copy ??= Array.isArray(value) ? [...value] : { ...value }), key, visited);
    }
    return copy ?? value;
  }

  const template = { args: visit(args) as JsonObject, slots };
  const filledIn = new Set(slots.map((slot) => slot.path[0]));
  // What is written out is checked and then run, perhaps for each element of a `forEach`, and need be repaired only once.
  for (const [name, value] of Object.entries(template.args))
    if (typeof value === 'object' && !filledIn.has(name)) noteSize(value);
  return template;
}

export function referencesOf(slots: readonly Slot[]): Reference[] {
  return slots.flatMap(({ parts }) => parts.filter((part) => typeof part !== 'string'));
}

/** Equal for templates that give the same arguments. The id of a prerequisite in a store may be made from it. */
export function keyOfTemplate({ args, slots }: Template, schema: JsonSchema): string {
  const targets = referencesOf(slots).map(({ callId, text }) => `${callId} ${text}`);
  return canonicalJson([repair(args, schema).args, targets.sort()]);
}
