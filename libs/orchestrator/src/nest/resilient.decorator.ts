import type { ResilienceOptions } from '../policies/options.js';

const RESILIENCE = Symbol('resilience');

/** Sets the timeout, retry, breaker, fallback and limits of one tool, or of all the tools of a class. */
export function Resilient(options: ResilienceOptions = {}): MethodDecorator & ClassDecorator {
  return (target: object, method?: string | symbol): void => {
    if (method === undefined) Reflect.defineMetadata(RESILIENCE, options, target);
    else Reflect.defineMetadata(RESILIENCE, options, target.constructor, method);
  };
}

export function resilienceOf(type: object, method?: string): ResilienceOptions | undefined {
  return method === undefined ? Reflect.getMetadata(RESILIENCE, type) : Reflect.getMetadata(RESILIENCE, type, method);
}
