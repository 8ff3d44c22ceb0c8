import { Controller, SetMetadata, type Type, UseGuards } from '@nestjs/common';
import { SWAGGER_KEYS } from '../util/package-internals.js';
import { ClientRoutes } from './client.routes.js';
import type { HttpOptions } from './http-options.js';
import { AuditRoutes } from './inspector/audit.routes.js';
import { InspectorRoutes } from './inspector/inspector.routes.js';
import { PlanRoutes, RunRoutes } from './run.routes.js';
import { StoreRoutes } from './store.routes.js';

/** Classes of their own for each module, since Nest keeps the path and the guards on the class. */
export function createControllers({ path = 'orchestrator', guards = [], plans, inspector, mcp }: HttpOptions): Type[] {
  const optional = [plans && PlanRoutes, inspector && InspectorRoutes, inspector && AuditRoutes, mcp?.routes].filter(
    (routes) => !!routes,
  ) as Type[];
  return [RunRoutes, StoreRoutes, ClientRoutes, ...optional].map((routes: Type) => {
    @Controller(path)
    @UseGuards(...guards)
    @SetMetadata(SWAGGER_KEYS.tags, ['orchestrator'])
    class OrchestratorController extends routes {}
    return Object.defineProperty(OrchestratorController, 'name', { value: `Orchestrator${routes.name}` });
  });
}
