import type { Tool } from './tool.js';

export interface ToolPermissions {
  /** With `groups`, the only tools that the run may use. Without either, it may use all. */
  tools?: readonly string[];
  groups?: readonly string[];
}

/** Whether every one of the permissions allows a tool. */
export function permits(...all: ToolPermissions[]): (tool: Tool) => boolean {
  const limiting = all
    .filter(({ tools, groups }) => tools || groups)
    .map(({ tools, groups }) => ({ tools: new Set(tools), groups: new Set<string | undefined>(groups) }));
  return limiting.length === 0
    ? everyTool
    : ({ spec }) => limiting.every(({ tools, groups }) => tools.has(spec.name) || groups.has(spec.group));
}

export const everyTool = (): boolean => true;
