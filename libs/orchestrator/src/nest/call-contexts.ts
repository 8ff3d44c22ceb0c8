import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { TELEMETRY } from '../run/run-factory.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { isObject } from '../util/json.js';
import { currentRunId, runContext } from '../util/run-context.js';
import { wrapIn } from '../util/wrap-in.js';

type Within = <T>(work: () => Promise<T>) => Promise<T>;

// In a variable, since the package is there only if the application uses it.
const MIKRO_ORM = '@mikro-orm/core';

/**
 * Some packages keep one object for each HTTP request in the async context. The calls of a run would all share that of
 * the chat's request, so each gets a copy of its own.
 */
@Injectable()
export class CallContexts {
  /** `undefined` if the application has none of these packages. */
  inOwnContext?: Within;
  private clsServices: any[] = [];
  private readonly inBootContext = AsyncLocalStorage.snapshot();

  constructor(
    private readonly discovery: DiscoveryService,
    @Inject(TELEMETRY) private readonly telemetry: Telemetry | null,
  ) {}

  /** A request starts with nothing of the chat's context, such as its transaction, but the run's id and its trace. */
  readonly apartFromChat: Within = (work) => {
    const own = (): ReturnType<typeof work> => this.inOwnContext?.(work) ?? work();
    const [runId, traced] = [currentRunId()!, this.telemetry?.inCurrentTrace(own) ?? own];
    // A resource for each call, since on Node 22 `enterWith` would change the one that all of them start from.
    const context = this.inBootContext(() => new AsyncResource('orchestrator-call'));
    return context.runInAsyncScope(() => runContext.run(runId, traced));
  };

  /** nestjs-cls keeps the request too, and a guard may read the arguments from there. */
  show(request: object, response: object): void {
    for (const store of this.clsServices.map((cls) => cls.get() ?? {})) {
      for (const key of Object.getOwnPropertySymbols(store)) {
        if (/CLS_REQ(?:UEST)?$/.test(key.description ?? '')) store[key] = request;
        if (/CLS_RES(?:PONSE)?$/.test(key.description ?? '')) store[key] = response;
      }
    }
  }

  async find(): Promise<void> {
    const instances = [...new Set(this.discovery.getProviders().map(({ instance }) => instance))];
    const named = (name: string): any[] => instances.filter((instance) => extendsClass(instance, name));
    this.clsServices = named('ClsService').filter((cls) => 'runWith' in cls && 'isActive' in cls);
    const wrappers: Within[] = this.clsServices.map((cls) => (work) => cls.run({ ifNested: 'inherit' }, work));

    // In a shared unit of work, the next call's flush() saves a change that this one made and then refused.
    const managers = named('MikroORM').map(({ em }) => em);
    if (managers.length > 0) {
      const { RequestContext } = await import(MIKRO_ORM);
      wrappers.push((work) => RequestContext.create(managers, work));
    }
    if (wrappers.length > 0) this.inOwnContext = (work) => wrapIn(wrappers, work, (wrapper, next) => wrapper(next));
  }
}

function extendsClass(instance: unknown, name: string): boolean {
  const prototype: object | null = isObject(instance) ? Object.getPrototypeOf(instance) : null;
  return !!prototype && (prototype.constructor?.name === name || extendsClass(prototype, name));
}
