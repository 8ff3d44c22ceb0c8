import { Controller, type Type, UseGuards } from '@nestjs/common';
import type { HttpOptions } from './http-options.js';
import { PlanRoutes, RunRoutes } from './run.routes.js';
import { StoreRoutes } from './store.routes.js';

/** Classes of their own for each module, since Nest keeps the path and the guards on the class. */
export function createControllers({ path = 'orchestrator', guards = [], plans }: HttpOptions): Type[] {
  return [RunRoutes, StoreRoutes, ...(plans ? [PlanRoutes] : [])].map((routes: Type) => {
    @Controller(path)
    @UseGuards(...guards)
    class OrchestratorController extends routes {}
    return Object.defineProperty(OrchestratorController, 'name', { value: `Orchestrator${routes.name}` });
  });
}
