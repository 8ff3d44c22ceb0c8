import type { OpenAITool } from '../model/model.js';
import type { Message } from '../types/messages.js';
import type { PlannedCall } from '../types/planned-call.js';
import { everyTool, isAvailable } from './permissions.js';
import type { ToolRegistry } from './registry.js';
import { CALL_LOADED, callLoadedTool, isBuiltIn, SEARCH_TOOLS, searchTool } from './search/built-ins.js';
import { Shortlist } from './search/shortlist.js';
import type { ToolSearch } from './search/tool-search.js';
import type { Tool, ToolSpec } from './tool.js';

let callLoaded: Tool | undefined;

/** One run's tools: all that it may use, and the few that its model is shown. One removed in mid-run is gone from it too. */
export class Toolset {
  /** A text passes this before it goes to the embedder or the ranker. */
  mask = (text: string): string => text;

  private searchTools?: Tool;
  private permitted?: { of: readonly Tool[]; own: readonly Tool[] };
  private ownShortlist?: Shortlist;
  private available?: WeakMap<ToolSpec, boolean>;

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

  get shortlist(): Shortlist {
    return (this.ownShortlist ??= new Shortlist(this, this.search, this.forced));
  }

  /** By its own name, or by the one that models are given. */
  find(name: string): Tool | undefined {
    if (!isBuiltIn(name) || !(this.searchTools || this.isRouted)) return this.findOwn(name);
    if (name === CALL_LOADED) return (callLoaded ??= callLoadedTool());
    return (this.searchTools ??= searchTool(this.list(), (request) => this.shortlist.load(request)));
  }

  findUsable(name: string): Tool | undefined {
    const tool = this.findOwn(name);
    return tool?.missing ? undefined : tool;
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
    const { listedTools = [], described = [] } = this.ownShortlist ?? {};
    const shown = [...listedTools, ...described];
    return shown.length > 0 ? shown : this.list();
  }

  /** The tools to list in the next request. `conversation` begins with the system prompt. */
  async forTurn(conversation: () => readonly Message[]): Promise<OpenAITool[]> {
    const tools = this.isRouted
      ? [this.find(SEARCH_TOOLS)!, this.find(CALL_LOADED)!, ...(await this.shortlist.listed(conversation))]
      : this.list();
    return tools.map(({ forModel }) => forModel);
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
}

/** What compiling a plan needs of a `Toolset`. */
export type ToolFinder = Pick<Toolset, 'find' | 'suggestions'>;
