import type { OpenAITool } from '../model/model.js';
import type { CallRecords } from '../types/call-record.js';
import { type Message, textOf } from '../types/messages.js';
import type { PlannedCall } from '../types/planned-call.js';
import { RUN_PLAN } from './options.js';
import { everyTool, isAvailable } from './permissions.js';
import type { ToolRegistry } from './registry.js';
import { MOST_TOOLS } from './search/options.js';
import { type Search, SEARCH_TOOLS, type SearchResult, searchTool } from './search/search-tool.js';
import type { ToolSearch } from './search/tool-search.js';
import type { Tool, ToolSpec } from './tool.js';

const FOUND_BY_WORDS = 8;
const EARLIER_REQUESTS = 2;
const whenUnavailable = new WeakMap<OpenAITool, OpenAITool>();

const nameOf = ({ forModel }: Tool): string => forModel.function.name;

function offerOf(tool: Tool, userKey: string): OpenAITool {
  const { forModel } = tool;
  if (tool.policy.breaker?.state(userKey) !== 'open') return forModel;
  if (!whenUnavailable.has(forModel)) {
    const description = `Unavailable for now, since it keeps failing. ${forModel.function.description}`;
    whenUnavailable.set(forModel, { type: 'function', function: { ...forModel.function, description } });
  }
  return whenUnavailable.get(forModel)!;
}

/** One run's tools: all that it may use, and the few that its model is shown. One removed in mid-run is gone from it too. */
export class Toolset {
  /** A text passes this before it goes to the embedder or the ranker. */
  mask = (text: string): string => text;

  private searchTools?: Tool;
  private permitted?: { of: readonly Tool[]; own: readonly Tool[] };
  /** Chosen once, so that each request starts as the one before and the provider's prompt cache holds. */
  private chosen?: string[];
  private available?: WeakMap<ToolSpec, boolean>;
  private offered: readonly Tool[] = [];

  /** `forced` is a tool that must be among those offered. */
  constructor(
    readonly registry: ToolRegistry,
    private readonly search: ToolSearch,
    private readonly permits: (tool: Tool) => boolean,
    private readonly user: unknown,
    private readonly forced?: string,
  ) {}

  get isRouted(): boolean {
    return this.list().length > this.search.maxTools;
  }

  /** By its own name, or by the one that models are given. */
  find(name: string): Tool | undefined {
    if (name !== SEARCH_TOOLS || !(this.searchTools || this.isRouted)) return this.findOwn(name);
    return (this.searchTools ??= searchTool(groupsOf(this.list()), (request) => this.load(request)));
  }

  /** The permission for a workflow covers its steps, and an undo needs none. */
  readonly findAny = (name: string): Tool | undefined => this.registry.find(name);

  /** The tool of a call that has been planned. */
  toolOf({ tool, workflow, undoes }: PlannedCall): Tool | undefined {
    return (workflow ?? undoes) ? this.findAny(tool) : this.find(tool);
  }

  /** The same list until a tool is added or removed. */
  list(): readonly Tool[] {
    const all = this.registry.all();
    if (this.permits === everyTool && !this.registry.dependsOnUser) return all;
    if (this.permitted?.of !== all) this.permitted = { of: all, own: all.filter((tool) => this.isPermitted(tool)) };
    return this.permitted.own;
  }

  /** Those to name to a model that called an unknown one. */
  suggestions(): readonly Tool[] {
    return this.offered.length ? this.offered : this.list();
  }

  /** The tools for the next request. `asked` is the conversation up to this run's question. */
  async forTurn(asked: () => readonly Message[], calls: CallRecords, userKey: string): Promise<OpenAITool[]> {
    if (!this.isRouted) return (this.offered = this.list()).map((tool) => offerOf(tool, userKey));
    this.chosen ??= await this.choose(asked());

    const tools = this.withPrerequisites(this.chosen, MOST_TOOLS);
    const later = [...calls.values()].flatMap(({ tool, outcome }) =>
      tool === SEARCH_TOOLS ? ((outcome?.result as SearchResult | undefined)?.loaded ?? []) : [tool],
    );
    // Past twice the usual size, the latest of what was loaded or called stays.
    const kept = this.withPrerequisites(
      later.toReversed(),
      Math.min(MOST_TOOLS, 2 * Math.max(this.search.maxTools, FOUND_BY_WORDS)),
      new Set(tools),
    );
    for (const tool of this.withPrerequisites(later, Infinity)) if (kept.has(tool)) tools.add(tool);
    return (this.offered = [this.find(SEARCH_TOOLS)!, ...tools]).map((tool) => offerOf(tool, userKey));
  }

  /** The best tools for a conversation, best first, each with its prerequisites. */
  async select(messages: readonly Message[], waitsForVectors = false): Promise<Tool[]> {
    const { maxTools } = this.search;
    const requests = messages
      .filter(({ role }) => role === 'user')
      .slice(-1 - EARLIER_REQUESTS)
      .map(({ content }) => textOf(content));
    const query = { limit: maxTools, allows: (tool: Tool) => this.allows(tool), waitsForVectors };
    const [latest = [], earlier = []] = await Promise.all(
      [requests.pop() ?? '', ...(requests.length ? [requests.join('\n')] : [])].map((text) =>
        this.search.rank({ ...query, text: this.mask(text) }),
      ),
    );

    // A follow-up such as "and the second one?" says nothing by itself, so the tools in use and earlier requests get a share.
    const inUse = [...new Set(messages.toReversed().flatMap(toolsCalledIn))].filter((name) => this.findOwn(name));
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

  private findOwn(name: string): Tool | undefined {
    const tool = this.registry.find(name);
    return tool && this.isPermitted(tool) ? tool : undefined;
  }

  private isPermitted(tool: Tool): boolean {
    return this.permits(tool) && this.isAvailable(tool);
  }

  /** A workflow is for those who may have all that its steps call. */
  private isAvailable(tool: Tool): boolean {
    const isUsable = (step: Tool): boolean => this.isAvailable(step) && step.links.every((link) => isUsable(link.tool));
    if (tool.stepTools?.every(isUsable) === false) return false;
    if (!tool.available) return true;
    this.available ??= new WeakMap();
    if (!this.available.has(tool.spec)) this.available.set(tool.spec, isAvailable(tool, this.user));
    return this.available.get(tool.spec)!;
  }

  private allows(tool: Tool): boolean {
    return !tool.missing && this.findOwn(tool.spec.name) === tool;
  }

  /** Adds each named tool with its prerequisites, if they all fit. The first one always does. */
  private withPrerequisites(names: readonly string[], most: number, tools = new Set<Tool>()): Set<Tool> {
    for (const name of names) {
      const tool = this.findOwn(name);
      if (!tool || tool.missing || tools.has(tool)) continue;
      const family = new Set([tool]);
      for (const { links } of family)
        for (const link of links) if (!tools.has(link.tool) && this.allows(link.tool)) family.add(link.tool);
      if (tools.size === 0 || tools.size + family.size <= most) for (const member of family) tools.add(member);
    }
    return tools;
  }

  private async load({ query, group }: Search): Promise<SearchResult> {
    const allows = (tool: Tool): boolean => this.allows(tool) && (!group || tool.spec.group === group);
    const matches = query ? await this.search.rank({ text: this.mask(query), limit: FOUND_BY_WORDS, allows }) : [];
    if (matches.length > 0) return { loaded: matches.map(nameOf) };
    if (!group) return { loaded: [], note: 'Nothing matches. Try other words or a group, or tell the user.' };

    const members = this.list().filter(allows);
    const unseen = members.filter((tool) => !this.offered.includes(tool));
    const loaded = (unseen.length ? unseen : members).slice(0, this.search.maxTools).map(nameOf);
    return {
      loaded,
      ...(unseen.length > loaded.length && {
        note: `The group has ${members.length} tools. Add a query to find others.`,
      }),
    };
  }
}

const groupLists = new WeakMap<readonly Tool[], string[]>();

function groupsOf(tools: readonly Tool[]): string[] {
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

/** What compiling a plan needs of a `Toolset`. */
export type ToolFinder = Pick<Toolset, 'find' | 'suggestions'>;
