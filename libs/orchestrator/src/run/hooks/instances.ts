import { Injectable, type Type } from '@nestjs/common';
import { DiscoveryService, ModuleRef } from '@nestjs/core';
import { ConfigurationError } from '../../types/errors.js';
import { aFunction, aListOf, rule } from '../../util/check-options.js';
import { isObject } from '../../util/json.js';
import { listOf } from '../../util/text.js';
import type { RunHooks } from './user-hooks.js';

/** An object, or a provider's class. */
export type HookOption = RunHooks | Type<RunHooks>;

const NAMES = ['beforeModel', 'afterModel', 'aroundCall'];

function checkHooks(hooks: Record<string, unknown>, place: string): void {
  const methods = [hooks, Object.getPrototypeOf(hooks) ?? {}].flatMap((owner) => Object.getOwnPropertyNames(owner));
  // A class may have methods of its own, but one named like a hook is a slip, and would never run.
  const misspelt = methods.find(
    (name) => /^(?:before|after|around)_?(?:Mod|Call|Tool|Run|Request|Reply)/i.test(name) && !NAMES.includes(name),
  );
  if (misspelt || !NAMES.some((name) => hooks[name] !== undefined)) {
    throw new ConfigurationError(
      `${place} has ${misspelt ? `${misspelt}, which is no hook` : 'no hook'}. The hooks are: ${listOf(NAMES)}.`,
    );
  }
  for (const name of NAMES) if (hooks[name] !== undefined) aFunction(hooks[name], `${place}.${name}`);
}

export const someHooks = aListOf((hook, place) => {
  if (typeof hook === 'function' && hook.prototype) return;
  rule('a class, or an object such as { beforeModel }', isObject)(hook, place);
  checkHooks(hook as Record<string, unknown>, place);
});

/** Gives the instance of a hook's class: the application's own provider, or else one that is made here. */
@Injectable()
export class HookInstances {
  private readonly instances = new Map<Type, Promise<RunHooks>>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly moduleRef: ModuleRef,
  ) {}

  of(hooks: readonly HookOption[] = []): Promise<RunHooks[]> {
    return Promise.all(
      hooks.map(async (hook) => {
        if (typeof hook !== 'function') return hook;
        if (!this.instances.has(hook)) this.instances.set(hook, this.find(hook));
        return this.instances.get(hook)!;
      }),
    );
  }

  private async find(type: Type<RunHooks>): Promise<RunHooks> {
    const provider = this.discovery.getProviders().find(({ token, metatype }) => token === type || metatype === type);
    if (provider && (!provider.isDependencyTreeStatic() || provider.isTransient)) {
      throw new ConfigurationError(
        `The hook ${type.name} must be a singleton, since runs outlive their requests. It is given the user as run.user or call.user.`,
      );
    }
    const instance =
      provider?.instance ??
      (await this.moduleRef.create(type).catch((cause: unknown) => {
        throw new ConfigurationError(
          `The hook ${type.name} cannot be made. List it in the "providers" of a module that has what it injects.`,
          { cause },
        );
      }));
    checkHooks(instance, `The hook ${type.name}`);
    return instance;
  }
}
