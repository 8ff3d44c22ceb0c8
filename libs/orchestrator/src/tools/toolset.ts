import { type Message, textOf } from '../core/messages.js';
import type { Catalog } from '../plan/compile.js';
import { RUN_PLAN } from '../prompt/plan-tool.js';
import type { RunState } from '../run/state.js';
import type { LinkedTool } from './depends-on.js';
import { MOST_TOOLS } from './search/options.js';
import { type Search, SEARCH_TOOLS, type SearchResult, searchTool } from './search/search-tool.js';
import type { Query } from './search/tool-index.js';
import type { OpenAITool } from './tool.js';

type Rank = (query: Query) => Promise<LinkedTool[]>;

const FOUND_BY_WORDS = 8;
const EARLIER_REQUESTS = 2;
const whenUnavailable = new WeakMap<OpenAITool, OpenAITool>();

const nameOf = ({ definition }: LinkedTool): string => definition.function.name;

function definitionOf({ definition, bound }: LinkedTool): OpenAITool {
  if (bound.breakerState() !== 'open') return definition;
  if (!whenUnavailable.has(definition)) {
    const description = `Unavailable for now, since it keeps failing. ${definition.function.description}`;
    whenUnavailable.set(definition, { type: 'function', function: { ...definition.function, description } });
  }
  return whenUnavailable.get(definition)!;
}

/** One run's tools: all that it may use, and the few of them that its model is shown. */
export class ToolOffer implements Catalog {
  private search?: LinkedTool;
  /** Chosen once, so that each request starts as the one before and the provider's prompt cache holds. */
  private chosen?: string[];
  private offered: readonly LinkedTool[] = [];

  constructor(
    private readonly permitted: Catalog,
    private readonly maxTools: number,
    private readonly rank: Rank,
    private readonly forced?: string,
  ) {}

  get isRouted(): boolean {
    return this.permitted.list().length > this.maxTools;
  }

  find(name: string): LinkedTool | undefined {
    if (name !== SEARCH_TOOLS || !(this.search || this.isRouted)) return this.permitted.find(name);
    return (this.search ??= searchTool(groupsOf(this.permitted.list()), (request) => this.load(request)));
  }

  list(): readonly LinkedTool[] {
    return this.permitted.list();
  }

  suggestions(): readonly LinkedTool[] {
    return this.offered.length ? this.offered : this.list();
  }

  async forTurn(past: readonly Message[], state: RunState): Promise<OpenAITool[]> {
    if (!this.isRouted) return (this.offered = this.list()).map(definitionOf);
    this.chosen ??= await this.choose([...past, ...state.started!.input]);

    const tools = this.withPrerequisites(this.chosen, MOST_TOOLS);
    const later = [...state.calls.values()].flatMap(({ tool, outcome }) =>
      tool === SEARCH_TOOLS ? ((outcome?.result as SearchResult | undefined)?.loaded ?? []) : [tool],
    );
    // Past twice the usual size, the latest of what was loaded or called stays.
    const kept = this.withPrerequisites(
      later.toReversed(),
      Math.min(MOST_TOOLS, 2 * Math.max(this.maxTools, FOUND_BY_WORDS)),
      new Set(tools),
    );
    for (const tool of this.withPrerequisites(later, Infinity)) if (kept.has(tool)) tools.add(tool);
    return (this.offered = [this.find(SEARCH_TOOLS)!, ...tools]).map(definitionOf);
  }

  /** The best tools for a conversation, best first, each with its prerequisites. */
  async select(messages: readonly Message[], waitsForVectors = false): Promise<LinkedTool[]> {
    const { maxTools } = this;
    const requests = messages
      .filter(({ role }) => role === 'user')
      .slice(-1 - EARLIER_REQUESTS)
      .map(({ content }) => textOf(content));
    const query = { limit: maxTools, allows: (tool: LinkedTool) => this.allows(tool), waitsForVectors };
    const [latest = [], earlier = []] = await Promise.all(
      [requests.pop() ?? '', ...(requests.length ? [requests.join('\n')] : [])].map((text) =>
        this.rank({ ...query, text }),
      ),
    );

    // A follow-up such as "and the second one?" says nothing by itself, so the tools in use and earlier requests get a share.
    const inUse = [...new Set(messages.toReversed().flatMap(toolsCalledIn))].filter((name) =>
      this.permitted.find(name),
    );
    const share = (part: number): number => Math.ceil(maxTools * part);
    const [now, before] = [latest.map(nameOf), earlier.map(nameOf)];
    const shares = [
      now.slice(0, Math.floor(maxTools / 2)),
      inUse.slice(0, share(0.3)),
      before.slice(0, share(0.15)),
      now,
      inUse,
      before,
    ];
    return [...this.withPrerequisites([this.forced ?? [], ...shares].flat(), maxTools)];
  }

  /** By name, so that the same tools make the same request, whatever their ranks. */
  private async choose(messages: readonly Message[]): Promise<string[]> {
    return (await this.select(messages)).map(nameOf).sort();
  }

  private allows(tool: LinkedTool): boolean {
    return !tool.missing && this.permitted.find(tool.spec.name) === tool;
  }

  /** Adds each named tool with its prerequisites, if they all fit. The first one always does. */
  private withPrerequisites(names: readonly string[], most: number, tools = new Set<LinkedTool>()): Set<LinkedTool> {
    for (const name of names) {
      const tool = this.permitted.find(name);
      if (!tool || tool.missing || tools.has(tool)) continue;
      const family = new Set([tool]);
      for (const { links } of family)
        for (const link of links) if (!tools.has(link.tool) && this.allows(link.tool)) family.add(link.tool);
      if (tools.size === 0 || tools.size + family.size <= most) for (const member of family) tools.add(member);
    }
    return tools;
  }

  private async load({ query, group }: Search): Promise<SearchResult> {
    const allows = (tool: LinkedTool): boolean => this.allows(tool) && (!group || tool.spec.group === group);
    const matches = query ? await this.rank({ text: query, limit: FOUND_BY_WORDS, allows }) : [];
    if (matches.length > 0) return { loaded: matches.map(nameOf) };
    if (!group) return { loaded: [], note: 'Nothing matches. Try other words or a group, or tell the user.' };

    const members = this.list().filter(allows);
    const unseen = members.filter((tool) => !this.offered.includes(tool));
    const loaded = (unseen.length ? unseen : members).slice(0, this.maxTools).map(nameOf);
    return {
      loaded,
      ...(unseen.length > loaded.length && {
        note: `The group has ${members.length} tools. Add a query to find others.`,
      }),
    };
  }
}

const groupLists = new WeakMap<readonly LinkedTool[], string[]>();

function groupsOf(tools: readonly LinkedTool[]): string[] {
  if (!groupLists.has(tools)) groupLists.set(tools, [...new Set(tools.flatMap(({ spec }) => spec.group ?? []))].sort());
  return groupLists.get(tools)!;
}

/** Also the tools of a plan's steps. */
function toolsCalledIn(message: Message): string[] {
  const calls = message.role === 'assistant' ? (message.tool_calls ?? []) : [];
  return calls.flatMap(({ function: call }) => [
    call.name,
    ...Array.from(
      call.name === RUN_PLAN ? call.arguments.matchAll(/"tool"\s*:\s*"([^"]+)"/g) : [],
      ([, name]) => name!,
    ),
  ]);
}
