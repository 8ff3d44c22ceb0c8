import { type MiddlewareConsumer, RequestMethod, type Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/errors.js';
import { messageOf } from '../../core/text.js';
import type { HttpRoute } from './http-route.js';

type Target = string | Type | { path: string; method?: RequestMethod };

export interface RouteHost {
  type: Type;
  route: HttpRoute;
  origin: string;
}

interface MiddlewareBinding {
  module: string;
  names: string[];
  routes: Target[];
  excluded: Target[];
}

/** `*`, `*path`, `{*path}` and `(.*)`. */
const WILDCARD = /^\{?(?:\*\w*|\(\.\*\)|:\w+\*)\}?$/;

/** A call passes through no middleware, so one that protects a route would protect nothing. */
export async function refuseSkippedMiddleware(modules: ModulesContainer, hosts: readonly RouteHost[]): Promise<void> {
  const bindings = hosts.length > 0 ? await bindingsOf(modules) : [];
  for (const host of hosts) {
    const skipped = bindings.find(
      ({ routes, excluded }) =>
        (excluded.length > 0 || !routes.some(isEveryRoute)) &&
        routes.some((target) => reaches(target, host, 'some')) &&
        !excluded.some((target) => reaches(target, host, 'every')),
    );
    if (!skipped) continue;
    throw new ConfigurationError(
      `${skipped.module} binds the middleware ${skipped.names.join(', ')} to the route ${host.origin}, and a tool call would skip it. ` +
        "Move its checks to a guard or, if a call does not need it, write @Tool({ middleware: 'skip' }).",
    );
  }
}

/** Nest keeps its record to itself, and makes none without an HTTP server. So each module is asked again. */
async function bindingsOf(modules: ModulesContainer): Promise<MiddlewareBinding[]> {
  const bindings: MiddlewareBinding[] = [];
  for (const { instance, name: module, middlewares } of modules.values()) {
    const consumer = {
      // Some modules, such as nestjs-i18n, mount things on the server from here. That must not happen twice.
      httpAdapter: { getInstance: (): object => ({}) },
      getHttpAdapter: (): object => consumer.httpAdapter,
      apply: (...all: Function[]): object => {
        const names = all.flat().map(({ name }) => name || 'function');
        const excluded: Target[] = [];
        const proxy = {
          exclude: (...routes: Target[]): object => (excluded.push(...routes), proxy),
          forRoutes: (...routes: Target[]): object => (bindings.push({ module, names, routes, excluded }), consumer),
        };
        return proxy;
      },
    };
    try {
      await instance.configure?.(consumer as unknown as MiddlewareConsumer);
    } catch (error) {
      // Some modules cannot be configured without an HTTP server, and then Nest has not bound their middleware either.
      if (middlewares.size === 0) continue;
      throw new ConfigurationError(
        `${module}.configure() failed when asked which routes its middleware is for: ${messageOf(error)}. ` +
          "If their calls do not need it, give the routes' tools { middleware: 'skip' }.",
        { cause: error },
      );
    }
  }
  return bindings;
}

const segmentsOf = (path: string): string[] => path.toLowerCase().replace(/\{\//g, '/{').split('/').filter(Boolean);
const verbOf = ({ method }: { method?: RequestMethod }): string | undefined =>
  method === RequestMethod.ALL ? undefined : RequestMethod[method!];

function isEveryRoute(target: Target): boolean {
  if (typeof target === 'function') return false;
  const isPrefix = typeof target === 'string';
  const [first, ...more] = segmentsOf(isPrefix ? target : target.path);
  return (
    (isPrefix || !verbOf(target)) &&
    more.length === 0 &&
    (first ? WILDCARD.test(first) : isPrefix || target.method !== RequestMethod.ALL)
  );
}

/** Whether a target takes in `some` of the route's requests, or `every` one. */
function reaches(target: Target, { type, route }: RouteHost, share: 'some' | 'every'): boolean {
  if (typeof target === 'function') return target === type;
  const { path, ...more } = typeof target === 'string' ? { path: target } : target;
  const verb = verbOf(more);
  if (verb && verb !== route.verb) return false;
  // A bare path binds all that is under it too, but excludes only itself.
  const isPrefix = share === 'some' && !verb;
  const pattern = segmentsOf(path);
  const wildcard = pattern.findIndex((segment) => segment.includes('*'));
  const fixed = wildcard < 0 ? pattern : pattern.slice(0, wildcard);

  return route.localPaths.map(segmentsOf).some((own) => {
    const fits = (segment: string, index: number): boolean =>
      index < own.length &&
      (segment === own[index] || segment.includes(':') || (share === 'some' && /[:*]/.test(own[index]!)));
    if (!fixed.every(fits)) return false;
    if (wildcard >= 0) {
      // `admin*path` takes in what starts with "admin".
      const start = pattern[wildcard]!.replace(/[*{(:].*/, '');
      const next = own[wildcard];
      if (next === undefined) return pattern[wildcard]!.startsWith('{');
      return next.startsWith(start) || (share === 'some' && /[:*]/.test(next));
    }
    return isPrefix || own.length === fixed.length || (share === 'some' && /[{?]/.test(own[fixed.length]!));
  });
}
