import { likelyReferences } from '../plan/parse/references.js';
import { type Message, textOf } from '../types/messages.js';
import { isObject, type JsonObject, parseOrUndefined } from '../util/json.js';
import { HOW_TO_REFER } from './by-reference.js';

const cache = new WeakMap<Message, string[]>();

/** What looks like a reference in the results, the users' messages and the answers of a history. */
export function referencesSeenIn(messages: readonly Message[]): Set<string> {
  return new Set(messages.flatMap(referencesIn));
}

function referencesIn(message: Message): string[] {
  // An earlier answer may quote a result that is no longer in the history.
  const isOwn =
    message.role === 'assistant' ? !!message.tool_calls : message.role !== 'user' && message.role !== 'tool';
  const text = isOwn ? '' : textOf(message.content);
  if (!text.includes('${')) return [];
  if (!cache.has(message)) {
    const answer = message.role === 'tool' ? parseOrUndefined(text) : undefined;
    cache.set(message, foreignTexts(answer ?? text).flatMap(likelyReferences));
  }
  return cache.get(message)!;
}

function foreignTexts(answer: unknown): string[] {
  const texts: string[] = [];
  for (const pending = [answer]; pending.length > 0;) {
    const value = pending.pop();
    if (typeof value === 'string') texts.push(value);
    if (typeof value !== 'object' || value === null) continue;
    for (const [key, part] of Object.entries(value)) if (!isOurNote(value as JsonObject, key)) pending.push(key, part);
  }
  return texts;
}

/** The engine names a reference to a large result, and quotes the model's own in its errors. */
function isOurNote({ status, error, tooLarge }: JsonObject, key: string): boolean {
  if (key === 'reference') return typeof tooLarge === 'string' && tooLarge.endsWith(HOW_TO_REFER);
  if (key !== 'error' && key !== 'faults') return false;
  const isOutcome = (status === 'failed' || status === 'skipped') && isObject(error) && typeof error.code === 'string';
  return (
    isOutcome && /^(?:invalid_(?:reference|plan|condition|arguments)|dependency_failed)$/.test(error.code as string)
  );
}
