import type { Outcome } from '../../core/run.js';
import { listOf, quote } from '../../core/text.js';
import { type LinkedTool, linkTool } from '../depends-on.js';
import type { BoundTool, ToolSpec } from '../tool.js';

export const SEARCH_TOOLS = 'search_tools';

export interface Search {
  query?: string;
  group?: string;
}

export interface SearchResult {
  loaded: string[];
  note?: string;
}

/** An ordinary read, so that a search is in the run's facts and a resumed run offers the same tools. */
export function searchTool(groups: readonly string[], search: (request: Search) => Promise<SearchResult>): LinkedTool {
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
  const refused = (message: string): Outcome => ({
    status: 'failed',
    error: { code: 'invalid_arguments', message },
    attempts: 0,
  });

  const invoke: BoundTool['invoke'] = async (args, scope) => {
    const { query, group: written } = args as Search;
    const group = written && groups.find((name) => name.toLowerCase() === written.trim().toLowerCase());
    if (written && !group)
      return refused(`There is no group ${quote(written)}. The groups are: ${listOf(groups, 100)}.`);
    if (!query?.trim() && !group) return refused('Give a query, a group or both.');
    await scope.begin();
    return { status: 'ok', result: { ...(await search({ query: query?.trim(), group })) }, attempts: 1 };
  };
  return linkTool({ spec, invoke, preview: () => [], breakerState: () => 'off' }, SEARCH_TOOLS, () => undefined);
}
