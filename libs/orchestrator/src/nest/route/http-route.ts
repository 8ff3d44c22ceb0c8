import type { IncomingHttpHeaders } from 'node:http';
import { Injectable, RequestMethod, type Type, VersioningType } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../types/errors.js';
import { NEST_KEYS, RoutePathFactory } from '../../util/package-internals.js';
import type { ProviderWrapper } from '../tool-host.js';
import { encoded, queryPairsOf } from './query.js';

/** A controller's method as HTTP sees it. */
export interface HttpRoute {
  verb: string;
  /** Such as `/api/v1/orders/:id`. */
  path: string;
  /** The parameters in `path`. */
  pathParameters: Map<string, { isOptional: boolean; pattern?: string }>;
  /** Those that choose its version, where the path does not. */
  versionHeaders?: IncomingHttpHeaders;
}

/** `:id`, `:id?`, `:id(\d+)` and `*rest`. */
const PATH_PARAMETER = /(?<![\\:])[:*]([\p{ID_Start}_$][\p{ID_Continue}$]*)(?:\(((?:[^()]|\([^()]*\))*)\))?(\?)?/gu;
const OPTIONAL_PART = /\{(?![\d,]+\})([^}]*)\}/g;

const OWN_RESPONSES = [
  [NEST_KEYS.sse, '@Sse()'],
  [NEST_KEYS.render, '@Render()'],
  [NEST_KEYS.redirect, '@Redirect()'],
];

export const isRoute = (wrapper: ProviderWrapper, type: Type, methodName: string): boolean =>
  Reflect.hasMetadata(NEST_KEYS.verb, type.prototype[methodName]) && !!wrapper.host?.controllers.has(type);

/** Reads what Nest's router knows of a method. */
@Injectable()
export class HttpRoutes {
  constructor(
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
  ) {}

  of(wrapper: ProviderWrapper, type: Type, methodName: string): HttpRoute {
    refuseUnsupported(type, methodName);
    const { config } = this;
    const [module, method] = [wrapper.host!.metatype, type.prototype[methodName]];
    const verb: RequestMethod = Reflect.getMetadata(NEST_KEYS.verb, method);
    const versioningOptions = config.getVersioning();
    const declared = {
      globalPrefix: config.getGlobalPrefix(),
      modulePath:
        Reflect.getMetadata(NEST_KEYS.modulePath + this.modules.applicationId, module) ??
        Reflect.getMetadata(NEST_KEYS.modulePath, module),
      ctrlPath: Reflect.getMetadata(NEST_KEYS.path, type),
      methodPath: Reflect.getMetadata(NEST_KEYS.path, method),
      versioningOptions,
      controllerVersion: Reflect.getMetadata(NEST_KEYS.version, type) ?? versioningOptions?.defaultVersion,
      methodVersion: Reflect.getMetadata(NEST_KEYS.version, method),
    };
    const paths = new RoutePathFactory(config).create(declared, verb);
    const path = paths.toSorted((a, b) => parametersIn(b).size - parametersIn(a).size)[0]!;
    return {
      verb: verb === RequestMethod.ALL ? 'POST' : RequestMethod[verb],
      path,
      pathParameters: parametersIn(path),
      versionHeaders: this.headersFor(declared.methodVersion ?? declared.controllerVersion),
    };
  }

  private headersFor(versions: unknown): IncomingHttpHeaders | undefined {
    const options = this.config.getVersioning();
    const version = [versions].flat().find((one) => typeof one === 'string');
    // A route without a version must not be sent the chat's.
    if (options?.type === VersioningType.HEADER) return { [options.header]: version };
    if (options?.type !== VersioningType.MEDIA_TYPE || version === undefined) return undefined;
    return { accept: `application/json;${options.key}${version}` };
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
  const isGiven = (part: string): boolean => [...parametersIn(part).keys()].every((name) => params[name] !== undefined);
  const filled = path
    .replace(OPTIONAL_PART, (_all, part: string) => (isGiven(part) ? part : ''))
    .replace(PATH_PARAMETER, (_all, name: string) => [params[name] ?? []].flat().map(encoded).join('/'))
    .replace(/\\(.)|:(:)/g, '$1$2')
    .replace(/[^!-~]+/g, encodeURI);
  const pairs = queryPairsOf(query);
  return pairs.length > 0 ? `${filled}?${pairs.join('&')}` : filled;
}
