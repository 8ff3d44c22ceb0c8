import type { Type } from '@nestjs/common';
import { ConfigurationError } from '../types/errors.js';
import { logWarning } from '../util/log.js';
import { classesWithTools } from './decorators.js';
import type { ProviderWrapper } from './tool-host.js';

/**
 * A request-scoped factory has made nothing at boot, so the tools of what it makes cannot be found, unless its token is
 * that class. One that names such a class stops the boot. Any other is reported when it first makes one.
 */
export function refuseLostTools(providers: readonly ProviderWrapper[], found: readonly Type[]): void {
  const factories = providers.filter((one) => one.isFactory && !one.isAlias && !one.isDependencyTreeStatic());
  if (factories.length === 0) return;
  const isFound = (type: Function): boolean => found.some((one) => one === type || one.prototype instanceof type);
  const lost = new Set([...classesWithTools].filter((type) => !isFound(type)));
  for (const wrapper of lost.size > 0 ? factories : []) {
    const factory = wrapper.metatype as (...dependencies: unknown[]) => unknown;
    const problemWith = ({ name }: Function): string =>
      `${name} has tools, but is made by the request-scoped factory of ${String(wrapper.name)}, where they cannot be found. ` +
      `Write { provide: ${name}, useFactory }, and give the other token useExisting: ${name}.`;

    const made = Array.from(String(factory).matchAll(/\bnew (?:[\w$]+\.)*([\w$]+)/g), ([, name]) => name);
    const named = [...lost].find(({ name }) => made.includes(name) && !found.some((one) => one.name === name));
    if (named) throw new ConfigurationError(problemWith(named));

    wrapper.metatype = async (...dependencies: unknown[]): Promise<unknown> => {
      const instance = await factory(...dependencies);
      for (const type of lost) if (instance instanceof type && lost.delete(type)) logWarning(problemWith(type));
      return instance;
    };
  }
}
