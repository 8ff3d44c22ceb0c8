import { Injectable, RequestMethod, type Type } from '@nestjs/common';
import { ApplicationConfig, MetadataScanner, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/errors.js';
import { NEST_KEYS, RoutePathFactory } from '../../core/package-internals.js';
import { declaredOn, type ProviderWrapper } from '../tool-host.js';

/** A controller's method as HTTP sees it. */
export interface HttpRoute {
  verb: string;
  /** Such as `/api/v1/orders/:id`. */
  path: string;
  /** Each of its paths without the global prefix, with and without its version, as middleware names them. */
  localPaths: string[];
  /** The parameters in `path`. */
  pathParameters: Map<string, { isOptional: boolean; pattern?: string }>;
  /** Whether the router may give this address to another `GET` route, as it does `/users/me` beside `/users/:id`. */
  isAnothers(address: string): boolean;
}

/** `:id`, `:id?`, `:id(\d+)` and `*rest`. */
const PATH_PARAMETER = /(?<![\\:])[:*]([\p{ID_Start}_$][\p{ID_Continue}$]*)(?:\(((?:[^()]|\([^()]*\))*)\))?(\?)?/gu;
const OPTIONAL_PART = /\{(?![\d,]+\})([^}]*)\}/g;

const OWN_RESPONSES = [
  [NEST_KEYS.sse, '@Sse()'],
  [NEST_KEYS.render, '@Render()'],
  [NEST_KEYS.redirect, '@Redirect()'],
];

/** Reads what Nest's router knows of a method. */
@Injectable()
export class HttpRoutes {
  private gets?: { type: Type; methodName: string; segments: string[] }[];

  constructor(
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
  ) {}

  /** `undefined` if the method is no route. */
  of(wrapper: ProviderWrapper, type: Type, methodName: string): HttpRoute | undefined {
    const method = type.prototype[methodName];
    const verb: RequestMethod | undefined = Reflect.getMetadata(NEST_KEYS.verb, method);
    if (verb === undefined || !wrapper.host?.controllers.has(type)) return undefined;
    refuseUnsupported(type, methodName);

    const { paths, localPaths } = this.pathsOf(wrapper.host.metatype, type, method, verb);
    const path = paths.toSorted((a, b) => parametersIn(b).size - parametersIn(a).size)[0]!;
    const own = path.toLowerCase().split('/');
    const others = (verb === RequestMethod.GET ? this.allGets() : []).filter(
      (one) => (one.type !== type || one.methodName !== methodName) && one.segments.length === own.length,
    );
    const isFixed = (segment: string): boolean => !/[:*]/.test(segment);
    // A route with fewer fixed parts is the fallback, and this one wins.
    const rivals = others.filter(({ segments }) => segments.filter(isFixed).length >= own.filter(isFixed).length);
    const isAnothers = (address: string): boolean => {
      const given = address.split('/').map((segment) => decodeURIComponent(segment).toLowerCase());
      return rivals.some(({ segments }) =>
        segments.every((segment, index) => !isFixed(segment) || segment === given[index]),
      );
    };
    return {
      verb: verb === RequestMethod.ALL ? 'POST' : RequestMethod[verb],
      path,
      localPaths,
      pathParameters: parametersIn(path),
      isAnothers,
    };
  }

  private allGets(): NonNullable<HttpRoutes['gets']> {
    return (this.gets ??= [...this.modules.values()].flatMap(({ metatype: module, controllers }) =>
      [...controllers.keys()].flatMap((token) => {
        const type = token as Type;
        return new MetadataScanner().getAllMethodNames(type.prototype).flatMap((methodName) => {
          const method = type.prototype[methodName];
          if (Reflect.getMetadata(NEST_KEYS.verb, method) !== RequestMethod.GET) return [];
          const { paths } = this.pathsOf(module, type, method, RequestMethod.GET);
          return paths.map((path) => ({ type, methodName, segments: path.toLowerCase().split('/') }));
        });
      }),
    ));
  }

  private pathsOf(
    module: Type,
    type: Type,
    method: Function,
    verb: RequestMethod,
  ): { paths: string[]; localPaths: string[] } {
    const { config } = this;
    const versioningOptions = config.getVersioning();
    const local = {
      modulePath:
        Reflect.getMetadata(NEST_KEYS.modulePath + this.modules.applicationId, module) ??
        Reflect.getMetadata(NEST_KEYS.modulePath, module),
      ctrlPath: Reflect.getMetadata(NEST_KEYS.path, type),
      methodPath: Reflect.getMetadata(NEST_KEYS.path, method),
    };
    const versioned = {
      ...local,
      versioningOptions,
      controllerVersion: Reflect.getMetadata(NEST_KEYS.version, type) ?? versioningOptions?.defaultVersion,
      methodVersion: Reflect.getMetadata(NEST_KEYS.version, method),
    };
    const factory = new RoutePathFactory(config);
    return {
      paths: factory.create({ ...versioned, globalPrefix: config.getGlobalPrefix() }, verb),
      localPaths: [...factory.create(local), ...factory.create(versioned)],
    };
  }

  /** Those that apply to each of a route's parameters. One that is made for each request is only its provider here. */
  pipesOf(type: Type, methodName: string): object[] {
    const { config } = this;
    return [
      ...config.getGlobalPipes(),
      ...config.getGlobalRequestPipes(),
      ...declaredOn({ type, methodName }, NEST_KEYS.pipes),
    ];
  }
}

function refuseUnsupported(type: Type, methodName: string): void {
  const own = OWN_RESPONSES.find(([key]) => Reflect.getMetadata(key, type.prototype[methodName]))?.[1];
  const unsupported = own ?? (Reflect.getMetadata(NEST_KEYS.host, type) && 'a "host" on its controller');
  if (!unsupported) return;
  throw new ConfigurationError(
    `The route ${type.name}.${methodName} has ${unsupported}, which a tool call cannot keep. Put @Tool() on a service's method instead.`,
  );
}

function parametersIn(path: string): HttpRoute['pathParameters'] {
  const always = new Set(Array.from(path.replace(OPTIONAL_PART, '').matchAll(PATH_PARAMETER), ([, name]) => name));
  return new Map(
    Array.from(path.matchAll(PATH_PARAMETER), ([, name, pattern, mark]) => [
      name!,
      { isOptional: !!mark || !always.has(name), pattern },
    ]),
  );
}

/** The address that a client would ask for. */
export function urlOf({ path }: HttpRoute, params: Record<string, unknown>, query: Record<string, unknown>): string {
  const encoded = (value: unknown): string => encodeURIComponent(String(value).toWellFormed());
  const isGiven = (part: string): boolean => [...parametersIn(part).keys()].every((name) => params[name] !== undefined);
  const filled = path
    .replace(OPTIONAL_PART, (_all, part: string) => (isGiven(part) ? part : ''))
    .replace(PATH_PARAMETER, (_all, name: string) => [params[name] ?? []].flat().map(encoded).join('/'))
    .replace(/\\(.)|:(:)/g, '$1$2');
  // Different values must make different addresses, since a cache keys on them.
  const pairsOf = (key: string, value: unknown): string[] => {
    if (typeof value !== 'object' || value === null) return [`${key}=${encoded(value ?? '')}`];
    const entries = Object.entries(value);
    if (entries.length === 0) return [`${key}[]`];
    const isRepeated = Array.isArray(value) && value.length > 1 && value.every((item) => typeof item === 'string');
    return entries.flatMap(([name, item]) => pairsOf(isRepeated ? key : `${key}[${encoded(name)}]`, item));
  };
  const pairs = Object.entries(query).flatMap(([name, value]) => pairsOf(encoded(name), value));
  return pairs.length > 0 ? `${filled}?${pairs.join('&')}` : filled;
}
