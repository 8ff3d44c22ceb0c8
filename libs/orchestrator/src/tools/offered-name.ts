import { bareToolName } from '../util/portable-names.js';
import { looseName } from '../util/text.js';
import type { Toolset } from './toolset.js';

/**
 * The name under which the tool that a model meant is offered, if just one fits. Models add a namespace, change the
 * case, or leak a token of their template. `builtIn` are the names that are not in the catalogue.
 */
export function offeredName(written: string, toolset: Toolset, builtIn: readonly string[]): string | undefined {
  const exact = (name: string): string | undefined =>
    toolset.find(name)?.forModel.function.name ?? builtIn.find((one) => one === name);
  const found = exact(written);
  if (found !== undefined || written.length > 300) return found;

  const bare = bareToolName(written);
  const loose = looseName(bare);
  const names = [...toolset.list().map(({ forModel }) => forModel.function.name), ...builtIn];
  const fitting = names.filter((name) => looseName(name) === loose);
  return exact(bare) ?? (fitting.length === 1 ? fitting[0] : undefined);
}
