import { Injectable } from '@nestjs/common';
import { ConfigurationError } from '../core/errors.js';
import { portableName } from '../core/portable-names.js';
import { listOf } from '../core/text.js';
import type { Catalog } from '../plan/compile.js';
import { type LinkedTool, linkTool } from './depends-on.js';
import { RESERVED_NAME, type ToolDeclaration, ToolFactory } from './tool-factory.js';
import type { BoundTool } from './tool.js';

export interface ToolPermissions {
  /** With `groups`, the only tools that the run may use. Without either, it may use all. */
  tools?: readonly string[];
  groups?: readonly string[];
}

/** Every tool of the application, with the `@DependsOn` rules between them kept up to date. */
@Injectable()
export class ToolCatalog {
  private readonly tools = new Map<string, BoundTool>();
  private readonly linked = new Map<string, LinkedTool>();
  /** For a name that providers would refuse: the name that models are given, and the way back. */
  private readonly aliases = new Map<string, string>();
  private readonly realNames = new Map<string, string>();
  private readonly dependants = new Map<string, Set<string>>();
  /** Until the application has booted, a tool may name one that is yet to be added. */
  private booted = false;
  private listed?: readonly LinkedTool[];

  constructor(private readonly factory: ToolFactory) {}

  add(declaration: ToolDeclaration): void {
    const { name } = declaration.options;
    const taken = this.tools.get(name)?.spec.origin;
    if (taken) {
      const { origin } = declaration.host;
      const fix = taken === origin ? 'Provide or register it only once.' : 'Rename one.';
      throw new ConfigurationError(`The tool "${name}" is declared by both ${taken} and ${origin}. ${fix}`);
    }
    try {
      const tool = this.factory.create(declaration);
      this.tools.set(name, tool);
      for (const other of [name, this.realNames.get(name) ?? []].flat()) this.giveAlias(other);
      for (const { tool: needed } of tool.spec.dependsOn) {
        this.dependants.set(needed, (this.dependants.get(needed) ?? new Set<string>()).add(name));
      }
      const affected = this.unlink(name);
      if (!this.booted) return;
      this.refuseUnknownDependencies(tool);
      for (const other of affected) this.find(other);
    } catch (error) {
      this.remove(name);
      throw error;
    }
  }

  remove(name: string): boolean {
    this.factory.dispose(name);
    for (const { tool } of this.tools.get(name)?.spec.dependsOn ?? []) this.dependants.get(tool)?.delete(name);
    this.unlink(name);
    this.dropAlias(name);
    return this.tools.delete(name);
  }

  finishBoot(): void {
    this.booted = true;
    for (const tool of this.tools.values()) this.refuseUnknownDependencies(tool);
    this.list();
  }

  find(name: string, trail: string[] = []): LinkedTool | undefined {
    const tool = this.tools.get(name);
    if (!tool || this.linked.has(name)) return this.linked.get(name);
    if (trail.includes(name)) {
      const cycle = [...trail.slice(trail.indexOf(name)), name].join(' -> ');
      throw new ConfigurationError(`@DependsOn forms a cycle: ${cycle}. Remove one, starting at ${tool.spec.origin}.`);
    }
    const linked = linkTool(tool, this.aliases.get(name) ?? name, (needed) => this.find(needed, [...trail, name]));
    this.linked.set(name, linked);
    return linked;
  }

  /** The tools that can run. It is the same list until one is added or removed. */
  list(): readonly LinkedTool[] {
    return (this.listed ??= Array.from(this.tools.keys(), (name) => this.find(name)!).filter(
      ({ missing }) => !missing,
    ));
  }

  /** A live view: a tool that is removed in mid-run is gone from it too. */
  permitted({ tools, groups }: ToolPermissions): Catalog {
    const names = new Set(tools);
    const groupNames = new Set<string | undefined>(groups);
    const allows = ({ spec }: LinkedTool): boolean =>
      (!tools && !groups) || names.has(spec.name) || groupNames.has(spec.group);
    let all: readonly LinkedTool[] | undefined;
    let own: readonly LinkedTool[] = [];
    return {
      find: (name) => {
        const tool = this.find(this.realNames.get(name) ?? name);
        return tool && allows(tool) ? tool : undefined;
      },
      list: () => {
        if (all !== this.list()) [all, own] = [this.list(), tools || groups ? this.list().filter(allows) : this.list()];
        return own;
      },
    };
  }

  private giveAlias(name: string): void {
    this.dropAlias(name);
    const alias = portableName(
      name,
      (plain) => this.tools.has(plain) || this.realNames.has(plain) || RESERVED_NAME.test(plain),
    );
    if (alias === name) return;
    this.aliases.set(name, alias);
    this.realNames.set(alias, name);
    this.unlink(name);
  }

  private dropAlias(name: string): void {
    this.realNames.delete(this.aliases.get(name) ?? '');
    this.aliases.delete(name);
  }

  /** Forgets the links of a tool and of all that depend on it, and returns their names. */
  private unlink(name: string): Set<string> {
    this.listed = undefined;
    const affected = new Set([name]);
    for (const current of affected) {
      this.linked.delete(current);
      for (const dependant of this.dependants.get(current) ?? []) affected.add(dependant);
    }
    return affected;
  }

  private refuseUnknownDependencies({ spec }: BoundTool): void {
    const unknown = spec.dependsOn.find(({ tool }) => !this.tools.has(tool));
    if (!unknown) return;
    throw new ConfigurationError(
      `Tool "${spec.name}" (${spec.origin}) depends on "${unknown.tool}", which is not a tool. ` +
        `Correct the name, or add its provider to a module. The tools are: ${listOf(this.tools.keys())}.`,
    );
  }
}
