import type { JsonSchema, Validation } from '../../schema/validator.js';
import { CallFailure } from '../../types/errors.js';

import { listOf, quote } from '../../util/text.js';
import { linkTool } from '../depends-on.js';
import type { Tool, ToolSpec, UnlinkedTool } from '../tool.js';

export const SEARCH_TOOLS = 'search_tools';
export const CALL_LOADED = 'call_loaded_tool';
/** Names cost about a tenth of whole tools, and up to this size every request can afford them all. */
const MOST_NAMES_CHARS = 5_000;

// Longer than the wait for a ranker, after which the built-in ranking still answers.
const TIMEOUT_MS = 60_000;

export interface Search {
  query?: string;
  group?: string;
}

export interface SearchResult {
  loaded: string[];
  note?: string;
}

function builtIn(
  name: string,
  description: string,
  parameters: JsonSchema,
  validate: (args: Search) => Validation,
  method?: (request: Search) => unknown,
): Tool {
  const spec: ToolSpec = { name, description, parameters, effect: 'read', dependsOn: [], origin: 'the library' };
  const tool: UnlinkedTool = {
    spec,
    validator: { schema: parameters, validate, preview: () => [] },
    policy: { tool: name, effect: spec.effect, timeoutMs: TIMEOUT_MS, maxWaitMs: TIMEOUT_MS },
    handler: () => ({ method: (request) => method?.(request as Search) }),
  };
  return linkTool(tool, name, () => undefined);
}

const catalogues = new WeakMap<readonly Tool[], { groups: string[]; description: string }>();

function catalogueOf(tools: readonly Tool[]): { groups: string[]; description: string } {
  if (!catalogues.has(tools)) {
    const groups = [...new Set(tools.flatMap(({ spec }) => spec.group ?? []))].sort();
    const names = tools.map(({ forModel }) => forModel.function.name).join(' ');
    const description = [
      'More tools exist than are shown. This loads them, by their names, by key words or by group.',
      groups.length > 0 && `Groups: ${listOf(groups, 100)}`,
      names.length <= MOST_NAMES_CHARS && `All tools: ${names}`,
    ];
    catalogues.set(tools, { groups, description: description.filter(Boolean).join('\n') });
  }
  return catalogues.get(tools)!;
}

/** An ordinary read, so that what it has loaded is in the conversation's messages. */
export function searchTool(tools: readonly Tool[], search: (request: Search) => Promise<SearchResult>): Tool {
  const { groups, description } = catalogueOf(tools);
  const parameters: JsonSchema = {
    type: 'object',
    properties: {
      query: {
        type: 'string',
        description: "Names, or what the tool should do in the language of the tools' descriptions",
      },
      group: { type: 'string' },
    },
    additionalProperties: false,
  };
  const validate = ({ query, group: written }: Search): Validation => {
    const group = written && groups.find((name) => name.toLowerCase() === written.trim().toLowerCase());
    if (written && !group) {
      throw new CallFailure(
        'invalid_arguments',
        `There is no group ${quote(written)}. The groups are: ${listOf(groups, 100)}.`,
      );
    }
    if (!query?.trim() && !group) throw new CallFailure('invalid_arguments', 'Give a query, a group or both.');
    return { value: { query: query?.trim(), group } };
  };
  return builtIn(SEARCH_TOOLS, description, parameters, validate, search);
}

/** Providers let a model call only what is listed. A call of this becomes the call that it holds, so only a broken one gets here. */
export const callLoadedTool = (): Tool =>
  builtIn(
    CALL_LOADED,
    'Calls a tool that a message has loaded.',
    {
      type: 'object',
      properties: { name: { type: 'string' }, arguments: { type: 'object', additionalProperties: true } },
      required: ['name', 'arguments'],
    },
    () => {
      throw new CallFailure(
        'invalid_arguments',
        'Send exactly {"name": "<tool>", "arguments": {<its arguments>}}. In a plan, a step names the loaded tool itself.',
      );
    },
  );

export const isBuiltIn = (name: string): boolean => name === SEARCH_TOOLS || name === CALL_LOADED;
