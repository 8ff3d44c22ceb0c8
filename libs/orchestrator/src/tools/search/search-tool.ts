import type { Validation } from '../../schema/validator.js';
import { CallFailure } from '../../types/errors.js';
import { listOf, quote } from '../../util/text.js';
import { linkTool } from '../depends-on.js';
import type { Tool, ToolSpec, UnlinkedTool } from '../tool.js';

export const SEARCH_TOOLS = 'search_tools';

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

/** An ordinary read, so that a search is in the run's facts and a resumed run offers the same tools. */
export function searchTool(groups: readonly string[], search: (request: Search) => Promise<SearchResult>): Tool {
  const spec: ToolSpec = {
    name: SEARCH_TOOLS,
    description: `More tools exist than are shown. This loads them, by key words or by group.${groups.length ? ` Groups: ${listOf(groups, 100)}` : ''}`,
    parameters: {
      type: 'object',
      properties: {
        query: { type: 'string', description: "What the tool should do, in the language of the tools' descriptions" },
        group: { type: 'string' },
      },
      additionalProperties: false,
    },
    effect: 'read',
    dependsOn: [],
    origin: 'the library',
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
  const tool: UnlinkedTool = {
    spec,
    validator: { schema: spec.parameters, validate, preview: () => [] },
    policy: { tool: SEARCH_TOOLS, effect: spec.effect, timeoutMs: TIMEOUT_MS, maxWaitMs: TIMEOUT_MS },
    handler: () => ({ method: (request) => search(request as Search) }),
  };
  return linkTool(tool, SEARCH_TOOLS, () => undefined);
}
