import { canonicalJson } from '../core/canonical-json.js';
import { CallFailure } from '../core/errors.js';
import type { Json, JsonObject, Path } from '../core/json.js';
import { quote } from '../core/text.js';
import { isJsonObject } from '../schema/parse-arguments.js';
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
  /** Of an element of a `forEach`, whose slots are filled already: the bytes that it shares with no other call. */
  ownBytes?: number;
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

/** Equal for templates that give the same arguments. The id of a prerequisite in a store may be made from it. */
export function keyOfTemplate({ args, slots }: Template, schema: JsonSchema): string {
  const targets = referencesOf(slots).map(({ callId, text }) => `${callId} ${text}`);
  return canonicalJson([repair(args, schema).args, targets.sort()]);
}
