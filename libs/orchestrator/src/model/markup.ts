import { readableJson } from '../schema/arguments/loose-json.js';
import { isTooDeep } from '../schema/arguments/parse-arguments.js';
import { alternativesOf, jsonTypeOf, typesOf } from '../schema/inspect.js';
import { ownValue, parseKeepingDigits } from '../util/json.js';
import { bareToolName } from '../util/portable-names.js';
import { looseName } from '../util/text.js';
import type { ModelCall, OpenAITool } from './model.js';

// A server without the right parser leaves a model's calls in its text, in the syntax of that model's family.

const OPENINGS = [
  '<tool_call>', // Qwen, GLM and Hermes
  '<function=', // Qwen3-Coder and Llama
  '<\\|python_tag\\|>', // Llama
  '\\[TOOL_CALLS\\]', // Mistral
  '<[|｜]tool[_▁]calls?[_▁](?:section_)?begin[|｜]>', // Kimi and DeepSeek V3
  '<[|｜]{1,2}DSML[|｜]', // DeepSeek from V3.2
  '<(?:minimax:tool_call|function_calls)>|<invoke name=', // MiniMax
];
export const CALL_MARKUP = new RegExp(OPENINGS.join('|'));

export const hasCallMarkup = (text: string): boolean => CALL_MARKUP.test(text);

/** A tag's value, and whether the markup says that it is text. */
type Parameter = [name: string, value: string, isText?: boolean];
type Written = { name: string; args: string | Parameter[] };

/** Tags that only enclose calls. */
const ENVELOPE =
  /\s*(?:<\/?(?:tool_call|minimax:tool_call|(?:｜DSML｜ ?)?(?:tool_|function_)?calls)>|<\|(?:python_tag|eo[mt]_id)\|>|<[|｜]tool[_▁]calls[_▁](?:section_)?(?:begin|end)[|｜]>|<｜end▁of▁sentence｜>|\[TOOL_CALLS\])/y;

class Cursor {
  at = 0;

  constructor(readonly text: string) {}

  /** `pattern` is sticky. */
  take(pattern: RegExp): RegExpExecArray | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text) ?? undefined;
    if (found) this.at = pattern.lastIndex;
    return found;
  }

  /** The text up to the next match, which is passed too. `pattern` is global. */
  upTo(pattern: RegExp): string | undefined {
    const from = this.at;
    const found = this.take(pattern);
    return found && this.text.slice(from, found.index);
  }

  /** The object or list that starts here, whatever its strings hold. */
  json(): string | undefined {
    const { text } = this;
    if (!this.take(/\s*(?=[{[])/y)) return undefined;
    for (let [at, depth, isInString] = [this.at, 0, false]; at < text.length; at++) {
      const char = text[at]!;
      if (char === '\\') at++;
      else if (char === '"') isInString = !isInString;
      else if (!isInString && '{['.includes(char)) depth++;
      else if (!isInString && '}]'.includes(char) && --depth === 0) return text.slice(this.at, (this.at = at + 1));
    }
    return undefined;
  }
}

/** `undefined` unless each parameter, and then the call, is closed. */
function tagged(
  cursor: Cursor,
  name: string,
  [opening, closing, end]: RegExp[],
  padding?: RegExp,
): Written[] | undefined {
  const args: Parameter[] = [];
  for (let tag; (tag = cursor.take(opening!));) {
    const value = cursor.upTo(closing!);
    // A closing tag is missing, or this is text. Either could be meant.
    if (value === undefined || new RegExp(opening!.source.slice(3)).test(value)) return undefined;
    args.push([
      tag[1]!,
      padding ? value.replace(padding, '') : value,
      tag[2] === undefined ? undefined : tag[2] === 'true',
    ]);
  }
  const isEachOnce = new Set(args.map(([key]) => key)).size === args.length;
  return isEachOnce ? cursor.take(end!) && [{ name, args }] : undefined;
}

function withJson(cursor: Cursor, name: string, end = /(?:)/y): Written[] | undefined {
  const args = cursor.json();
  return args !== undefined && cursor.take(end) ? [{ name, args }] : undefined;
}

function jsonCalls(cursor: Cursor): Written[] | undefined {
  const json = readableJson(cursor.json() ?? '');
  if (json === undefined || isTooDeep(JSON.parse(json))) return undefined;
  const calls = [parseKeepingDigits(json)].flat().map((call) => {
    const { name, parameters, arguments: args = parameters ?? {}, ...others } = Object(call);
    const isClear =
      typeof name === 'string' &&
      (parameters ?? args) === args &&
      Object.keys(others).every((key) => key === 'id' || key === 'type');
    return isClear ? { name, args: typeof args === 'string' ? args : JSON.stringify(args) } : undefined;
  });
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
}

/** How a call starts, with its name, and how the rest is read. */
const FORMS: [RegExp, (cursor: Cursor, name: string) => Written[] | undefined][] = [
  [/\s*<function=([^>\s]+)>(?=\s*\{)/y, (cursor, name) => withJson(cursor, name, /\s*<\/function>/y)],
  [
    /\s*<function=([^>\s]+)>/y,
    (cursor, name) =>
      tagged(cursor, name, [/\s*<parameter=([^<>]{1,200})>/y, /<\/parameter>/g, /\s*<\/function>/y], /^\n|\n$/g),
  ],
  [
    /\s*<(?:｜DSML｜ ?)?invoke name="([^"]+)">/y,
    (cursor, name) =>
      tagged(cursor, name, [
        /\s*<(?:｜DSML｜ ?)?parameter name="([^"<]{1,200})"(?: string="(true|false)")?>/y,
        /<\/(?:｜DSML｜ ?)?parameter>/g,
        /\s*<\/(?:｜DSML｜ ?)?invoke>/y,
      ]),
  ],
  [
    /\s*<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?([^\s<]+)(?:<｜tool▁sep｜>|\s*```json)/y,
    (cursor, name) => withJson(cursor, name, /\s*(?:```\s*)?<｜tool▁call▁end｜>/y),
  ],
  [
    /\s*<\|tool_call_begin\|>\s*([^\s<]+)\s*<\|tool_call_argument_begin\|>/y,
    (cursor, name) => withJson(cursor, name, /\s*<\|tool_call_end\|>/y),
  ],
  [/(?<=\[TOOL_CALLS\])([^\s[{]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?/y, withJson],
  [
    /(?<=<tool_call>)\s*([\w.-]+)(?=\s*<(?:arg_key|\/tool_call)>)/y,
    (cursor, name) =>
      tagged(cursor, name, [
        /\s*<arg_key>([^<]{1,200})<\/arg_key>\s*<arg_value>/y,
        /<\/arg_value>/g,
        /(?=\s*<\/tool_call>)/y,
      ]),
  ],
  [/(?<=<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*(?=[{[])/y, jsonCalls],
];

/** Between tags every value is text. It is JSON where the markup says so, or where the parameter takes that JSON. */
function argumentsOf({ name, args }: Written, tools: readonly OpenAITool[]): string {
  if (typeof args === 'string') return args;
  const isMeant = (fits: (offered: string) => boolean): OpenAITool | undefined =>
    tools.find((tool) => fits(tool.function.name));
  const tool =
    isMeant((offered) => offered === name) ??
    isMeant((offered) => looseName(offered) === looseName(bareToolName(name)));
  const root = tool?.function.parameters ?? {};
  const fields = args.map(([key, value, isText]) => {
    const json = isText ? undefined : readableJson(value);
    const types = alternativesOf(ownValue(root.properties, key), root).flatMap((one) => typesOf(one) ?? []);
    // An id of digits stays text where text is allowed, and so keeps them all.
    const fits = (type: string): boolean =>
      !types.includes('string') || (/^(?:null|array|object)$/.test(type) && types.includes(type));
    const isJson = json !== undefined && (isText === false || fits(jsonTypeOf(JSON.parse(json))));
    return `${JSON.stringify(key)}:${isJson ? json : JSON.stringify(value)}`;
  });
  return `{${fields.join(',')}}`;
}

const NAME_IN_MARKUP =
  /(?:["']name["']\s*:\s*["']|<function=|invoke name="|tool▁sep｜>(?!\s*\{)|call[_▁]begin[|｜]>\s*(?!function<)|^<tool_call>\s*(?=[\w.-]+\s*<arg_key>))([^\s"'<>]{1,200})/;

/** The calls of a text that is nothing but markup. A call that cannot be read gets arguments that are refused, so that the model hears of it. */
export function callsInMarkup(written: string, tools: readonly OpenAITool[]): ModelCall[] | undefined {
  // Some tokenizers give DeepSeek's bars twice, or in ASCII.
  const cursor = new Cursor(written.trim().replace(/(?<=<\/?)[|｜]{1,2}DSML[|｜]{1,2}/g, '｜DSML｜'));
  // With an opening at its end, a call has been cut off.
  if (cursor.text.search(CALL_MARKUP) !== 0 || /(?:<tool_call>|\[TOOL_CALLS\])$/.test(cursor.text)) return undefined;
  const calls: ModelCall[] = [];
  for (;;) {
    while (cursor.take(ENVELOPE));
    if (cursor.at === cursor.text.length) return calls.length > 0 ? calls : undefined;
    const from = cursor.at;
    let start: RegExpExecArray | undefined;
    const form = FORMS.find(([pattern]) => (start = cursor.take(pattern)));
    if (!form) return undefined;
    const read = form[1](cursor, start![1]!);
    if (!read) return unreadable(cursor.text, from, calls.length > 0);
    for (const call of read) calls.push({ name: call.name, arguments: argumentsOf(call, tools) });
  }
}

/** With other calls or prose around it, where it ends is not known. */
function unreadable(text: string, from: number, hasOthers: boolean): ModelCall[] | undefined {
  if (hasOthers || /<\/(?:tool_call|function)>\s*[^\s<]/.test(text.slice(from))) return undefined;
  return [{ name: NAME_IN_MARKUP.exec(text)?.[1] ?? '', arguments: text }];
}
