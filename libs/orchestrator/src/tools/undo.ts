import { EFFECTS } from '../types/effects.js';
import type { ConfigurationError } from '../types/errors.js';
import { type Binding, parseBindings, wiring } from './depends-on.js';
import type { Tool } from './tool.js';

const asUndos = new WeakMap<Tool, Tool>();

/**
 * The tool that takes a call of `write` back, and how its arguments are filled. It needs no approval, and the bindings
 * take the place of its `@DependsOn` rules. This throws if the two do not fit.
 */
export function undoOf(write: Tool, find: (name: string) => Tool | undefined): { tool: Tool; bindings: Binding[] } {
  const { spec, undo } = write;
  const refuse = (problem: string): ConfigurationError => wiring(spec, `is undone by "${undo!.tool}"${problem}`);
  const tool = find(undo!.tool);
  if (!tool) throw refuse(', which is not a tool. Correct the name, or add its provider to a module.');
  if (tool.workflow || tool.waits || !EFFECTS[tool.spec.effect].isWrite)
    throw refuse(
      '. An undo must be a write with a method that gives its result: no read, workflow, deferred or client tool.',
    );

  const bindings = parseBindings(tool.spec, undo!, write, (problem) => refuse(` and ${problem}`));
  const unbound = tool.spec.parameters.required?.find((name) => !bindings.some(({ parameter }) => parameter === name));
  if (unbound !== undefined)
    throw refuse(`, whose parameter "${unbound}" nothing fills. Bind it, as in { ${unbound}: 'result.${unbound}' }.`);

  const withoutRules = { links: [], lent: new Map(), boundNames: new Set<string>(), offered: tool.spec.parameters };
  if (!asUndos.has(tool)) asUndos.set(tool, { ...tool, ...withoutRules, approval: undefined });
  return { tool: asUndos.get(tool)!, bindings };
}
