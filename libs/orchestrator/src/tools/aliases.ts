import { portableName } from '../util/portable-names.js';
import { RESERVED_NAME } from './options.js';

/** For each tool's name that providers would refuse: the name that models are given, and the way back. */
export class Aliases {
  private readonly aliases = new Map<string, string>();
  private readonly realNames = new Map<string, string>();

  constructor(private readonly isTool: (name: string) => boolean) {}

  forModel(name: string): string {
    return this.aliases.get(name) ?? name;
  }

  realName(name: string): string {
    return this.realNames.get(name) ?? name;
  }

  /** Returns the tools that were named: the new one, and one whose alias it takes for its own name. */
  add(name: string): string[] {
    const names = [name, this.realNames.get(name) ?? []].flat();
    const isTaken = (plain: string): boolean =>
      this.isTool(plain) || this.realNames.has(plain) || RESERVED_NAME.test(plain);
    for (const real of names) {
      this.remove(real);
      const alias = portableName(real, isTaken);
      if (alias === real) continue;
      this.aliases.set(real, alias);
      this.realNames.set(alias, real);
    }
    return names;
  }

  remove(name: string): void {
    this.realNames.delete(this.aliases.get(name) ?? '');
    this.aliases.delete(name);
  }
}
