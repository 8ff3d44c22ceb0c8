import { Injectable, type Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, ModulesContainer } from '@nestjs/core';
import { parametersValidator } from '../../schema/read-schema.js';
import type { Validator } from '../../schema/validator.js';
import type { ToolDeclaration } from '../../tools/create-tool.js';
import type { ToolOptions } from '../../tools/options.js';
import { ConfigurationError } from '../../types/errors.js';
import { aName, anObject, aString, explained, overlay } from '../../util/check-options.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import { toolMetadataOf } from '../decorators.js';
import { parametersOf, returnsOf } from '../graphql/field-schemas.js';
import { operationOf } from '../graphql/operation.js';
import { findServedField, type Graphql, rootFieldOf } from '../graphql/resolver-field.js';
import { resolverTarget } from '../graphql/resolver-target.js';
import { commonDeclaration, refuseParameter, refuseUnfillable, type ToolMethod } from '../method-tool.js';
import { HttpRoutes, isRoute } from '../route/http-route.js';
import { RouteParameters } from '../route/route-parameters.js';
import { routeTarget } from '../route/route-target.js';
import { defaultsOfRoute, swaggerParametersOf } from '../route/swagger-operation.js';
import { SignIn } from '../sign-in.js';
import { classOf, enhancersOf } from '../tool-host.js';
import { firstGuard, hookedMethod, hookMethod } from './hooks.js';
import { RequestHandlers } from './request-handlers.js';
import type { Target } from './target.js';

/** Makes tools of routes and resolvers. */
@Injectable()
export class RequestTools {
  /** The hooks are installed here, since Nest has built its routes by `onModuleInit`. */
  constructor(
    discovery: DiscoveryService,
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
    private readonly routes: HttpRoutes,
    private readonly handlers: RequestHandlers,
    private readonly signIn: SignIn,
  ) {
    let hasAny = false;
    for (const wrapper of [...discovery.getControllers(), ...discovery.getProviders()]) {
      const type = classOf(wrapper);
      for (const name of type ? toolMetadataOf(type.prototype).keys() : []) {
        if (!isRoute(wrapper, type!, name) && !rootFieldOf(type!, name)) continue;
        hookMethod(type!.prototype, name);
        hasAny = true;
      }
    }
    if (hasAny) config.getGlobalGuards().unshift(firstGuard);
  }

  declareRoute(method: ToolMethod): ToolDeclaration {
    const { wrapper, type, methodName, parameters, metadata } = method;
    const route = this.routes.of(wrapper, type, methodName);
    refuseUnfillable(method, '@Body()');
    if (metadata.options.approval && !this.signIn.makesHeaders) refuseLostHeaders(method);
    const handler: Function = type.prototype[methodName];
    const pipes = enhancersOf(method, NEST_KEYS.pipes, this.config);
    const fields = new RouteParameters(route, parameters, swaggerParametersOf(handler), pipes);
    const options = overlay(defaultsOfRoute(route, handler), metadata.options);
    return this.declare(method, options, routeTarget(method, route, fields, pipes), (given) =>
      fields.createValidator(given),
    );
  }

  /** Only once all modules are initialised, since that is when a `GraphQLModule` has its schema. */
  declareResolver(method: ToolMethod, graphql: Graphql): ToolDeclaration {
    const { type, methodName, origin, metadata } = method;
    const { select, endpoint, ...own } = metadata.options;
    for (const [name, value] of Object.entries({ select, endpoint }))
      if (value !== undefined) aName(value, `${origin}: options.${name}`);
    const [served, operation] = explained(`The resolver ${origin}`, () => {
      const found = findServedField(this.modules, rootFieldOf(type, methodName)!, endpoint);
      return [found, operationOf(graphql, found, select)] as const;
    });
    const defaults: ToolOptions = {
      description: served.field.description || undefined,
      effect: served.operation === 'query' ? 'read' : undefined,
      returns: returnsOf(graphql, served, operation.selection),
    };
    const target = resolverTarget(graphql, method, served, operation);
    return this.declare(method, overlay(defaults, own), target, (given) =>
      withoutItsOutput(given ?? parametersValidator(parametersOf(graphql, served))),
    );
  }

  private declare(
    method: ToolMethod,
    { headers, ...options }: ToolOptions,
    target: Target,
    createValidator: (given: Validator | undefined) => Validator,
  ): ToolDeclaration {
    const { type, methodName, origin, metadata } = method;
    refuseUnhooked(type, methodName, origin);
    for (const { index } of metadata.args)
      refuseParameter(
        method,
        index,
        'has @Arg(), which a request does not fill. Use @Param(), @Query(), @Body() or @Args().',
      );
    if (headers !== undefined) anObject(headers, `${origin}: options.headers`);
    for (const [name, value] of Object.entries(headers ?? {})) aString(value, `${origin}: options.headers.${name}`);
    return {
      ...commonDeclaration(method, options),
      isRequest: true,
      createValidator: () => createValidator(options.parameters && parametersValidator(options.parameters)),
      handler: () => this.handlers.handlerFor(target, headers),
    };
  }
}

function refuseUnhooked(type: Type, methodName: string, origin: string): void {
  if (hookedMethod(type.prototype[methodName])) return;
  throw new ConfigurationError(
    `${origin} was found too late to be a tool, because of the way ${type.name} is provided. List the class itself in "providers".`,
  );
}

function refuseLostHeaders(method: ToolMethod): void {
  for (const { kind, key, index } of method.parameters) {
    const isLost = (kind === 'headers' || kind === 'session') && key?.toLowerCase() !== 'idempotency-key';
    if (!isLost || method.withDefaults.has(index)) continue;
    refuseParameter(
      method,
      index,
      `is from the request's ${kind}, which an approved call no longer has. ` +
        'Give OrchestratorModule a "signIn" option that supplies it, take the value from the user, or give the parameter a default.',
    );
  }
}

/** The request is made of the arguments as they were sent, so a hook or a guard must see those too. */
const withoutItsOutput = (validator: Validator): Validator => ({
  schema: validator.schema,
  preview: (args) => validator.preview(args),
  validate: async (args) => {
    const checked = await validator.validate(structuredClone(args));
    return checked.problems ? checked : { value: args };
  },
});
