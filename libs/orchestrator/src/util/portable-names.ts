import { createHash } from 'node:crypto';

const PORTABLE = /^[A-Za-z_][\w-]{0,63}$/;

export const digestOf = (text: string, length: number): string =>
  createHash('sha256').update(text).digest('hex').slice(0, length);

/** The name in a form that every provider accepts. It gets a digest if it would lose more than its dots, or `isTaken`. */
export function portableName(name: string, isTaken: (name: string) => boolean = () => false): string {
  if (PORTABLE.test(name)) return name;
  const plain = name.replaceAll('.', '_');
  if (PORTABLE.test(plain) && !isTaken(plain)) return plain;
  const readable = name.replace(/[^\w-]+/g, '_').replace(/^[^A-Za-z]+|_+$/g, '');
  return `${readable.slice(0, 55) || 'tool'}_x${digestOf(name, 7)}`;
}

const KEYWORD_FIELDS = new Set(['required', 'anyOf', '$ref', '$defs', 'additionalProperties']);

/** Kimi refuses a field that is named like one of these schema keywords, so it is offered with a `_` after it. */
export function portableField(name: string, siblings: object): string {
  return KEYWORD_FIELDS.has(name) && !Object.hasOwn(siblings, `${name}_`) ? `${name}_` : name;
}

const PLAIN_FIELD = /^[\w.-]{1,64}$/;

/** Anthropic refuses a field such as `$top` or `城市`, so there it is offered under this name. */
export function plainField(name: string): string {
  if (PLAIN_FIELD.test(name)) return name;
  return `${name.replace(/\W+/g, '_').replace(/^_|_$/g, '').slice(0, 55) || 'field'}_x${digestOf(name, 7)}`;
}

/** Without the namespace, the number or the template's token that a model may write with a tool's name. */
export const bareToolName = (written: string): string =>
  written
    .split(/<[|｜]/)[0]!
    .trim()
    .replace(/^(?:functions?|tools?|default_api)[.:/]|:\d+$|\(\)$/gi, '');
