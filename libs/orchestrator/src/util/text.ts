/** Cuts text to at most `maxChars`, never inside a character. */
export function cut(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${text.slice(0, Math.max(0, maxChars - 1)).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Quotes a name of any length for a message. */
export function quote(text: string): string {
  return JSON.stringify(cut(text, 200));
}

/** Lists names for a message. It reads no more of them than it shows. */
export function listOf(names: Iterable<string>, most = 40): string {
  const shown: string[] = [];
  for (const name of names) {
    if (shown.length === most) return `${shown.join(', ')}, …`;
    shown.push(cut(name, 100));
  }
  return shown.join(', ') || 'none';
}

/** For reading what someone else has thrown, whose getters may throw too. */
export function orUndefined<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function messageOf(error: unknown): string {
  const message: unknown = orUndefined(() => (error as Error).message);
  if (typeof message === 'string') return message;
  return typeof error === 'string' ? error : 'unknown error';
}

/** Equal for `user_id`, `userId` and `User ID`. */
export const looseName = (name: string): string => name.replace(/[\s._-]/g, '').toLowerCase();

const CASE_CHANGE = /(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/gu;

/** Splits names at changes of case, underscores, dots and hyphens. */
export const inWords = (name: string): string => name.replace(CASE_CHANGE, ' ').replace(/[_.-]+/g, ' ');

/** A name that every store keeps exactly. */
export const STORABLE_NAME = /^[^\p{Cc}\p{Cs}]{1,200}$/u;
