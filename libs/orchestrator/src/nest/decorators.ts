import type { ArgDeclaration, ArgOptions } from '../schema/dto/arg-validator.js';
import type { StandardSchema } from '../schema/validator.js';
import type { Dependency, ToolOptions } from '../tools/options.js';
import type { ToolContext } from '../types/tool-context.js';
import { NEST_KEYS } from '../util/package-internals.js';

/** What the decorators recorded about one method. */
export interface ToolMetadata {
  options?: ToolOptions;
  dependsOn: Dependency[];
  undo?: Dependency;
  args: ArgDeclaration[];
  contextIndexes: number[];
}

const TOOLS = Symbol('tools');

/** Every class that has a `@Tool()` of its own, whether or not an application provides it. */
export const classesWithTools = new Set<Function>();

function metadataOf(prototype: object, method: string | symbol | undefined): ToolMetadata {
  if (typeof prototype === 'function' || typeof method !== 'string') {
    throw new TypeError(
      `${String(method ?? 'A constructor')} cannot be a tool. Use an instance method with a plain name.`,
    );
  }
  const methods: Map<string, ToolMetadata> = Reflect.getOwnMetadata(TOOLS, prototype) ?? new Map();
  Reflect.defineMetadata(TOOLS, methods, prototype);
  if (!methods.has(method)) methods.set(method, { dependsOn: [], args: [], contextIndexes: [] });
  return methods.get(method)!;
}

/** The decorated methods of a class and its parents. A subclass that decorates a method again replaces it. */
export function toolMetadataOf(prototype: object | null): Map<string, ToolMetadata> {
  if (!prototype) return new Map();
  const own: Map<string, ToolMetadata> = Reflect.getOwnMetadata(TOOLS, prototype) ?? new Map();
  return new Map([...toolMetadataOf(Object.getPrototypeOf(prototype)), ...own]);
}

/** For each parameter but `@Ctx()`, whether it takes these arguments. */
type Takes<Args, Parameters extends unknown[]> = {
  [Index in keyof Parameters]-?: [Args] extends [Parameters[Index]]
    ? true
    : [Parameters[Index]] extends [ToolContext | undefined]
      ? never
      : false;
}[number];

/** Decorates only a method that takes `Args`, or that takes no arguments. */
type DecoratorFor<Args> = <Method extends (...parameters: any[]) => unknown>(
  prototype: object,
  method: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> &
    ([Takes<Args, Parameters<Method>>] extends [never]
      ? unknown
      : true extends Takes<Args, Parameters<Method>>
        ? unknown
        : { 'no parameter of the method takes the output of its schema': Args }),
) => void;

/** Lets a model call this method. */
export function Tool<Args>(
  options: ToolOptions & { parameters: StandardSchema<Args> },
): unknown extends Args ? MethodDecorator : DecoratorFor<Args>;
export function Tool(options?: ToolOptions): MethodDecorator;
export function Tool(options: ToolOptions = {}): MethodDecorator {
  return (prototype, method) => {
    metadataOf(prototype, method).options = options;
    classesWithTools.add(prototype.constructor);
    Reflect.defineMetadata(NEST_KEYS.entryProvider, true, prototype.constructor);
  };
}

/**
 * A rule that the model cannot skip: `tool` runs first. `bindings` fill this tool's parameters from that call, as in
 * `{ userId: 'result.userId' }`. A read that is bound from lends its parameters, so the model needs only one call.
 * Without bindings, the library adds the call only if it is a read that needs no arguments.
 */
export function DependsOn(tool: string, bindings?: Record<string, string>): MethodDecorator {
  return (prototype, method) => void metadataOf(prototype, method).dependsOn.unshift({ tool, bindings });
}

/** In an atomic plan, `tool` takes this write back. `bindings` fill its parameters from this call, as in `{ code: 'result.code' }`. */
export function Undo(tool: string, bindings?: Record<string, string>): MethodDecorator {
  return (prototype, method) => {
    metadataOf(prototype, method).undo = { tool, bindings };
  };
}

/** Makes this parameter one named argument of the tool. */
export function Arg(name: string, options: ArgOptions = {}): ParameterDecorator {
  return (prototype, method, index) => void metadataOf(prototype, method).args.unshift({ index, name, options });
}

/** Gives this parameter the call's `ToolContext`. */
export function Ctx(): ParameterDecorator {
  return (prototype, method, index) => void metadataOf(prototype, method).contextIndexes.push(index);
}
