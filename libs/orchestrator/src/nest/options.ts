import { aBoolean, aCount, notAnOption, orFalse, shape } from '../core/check-options.js';
import { aStore, type RunStore } from '../durable/store.js';
import { CONNECTION_RULES } from '../model/model-options.js';
import { DEFAULTS_RULES, type RunDefaults } from '../run/options.js';
import type { TelemetryOptions } from '../telemetry/telemetry.js';
import { type RoutingOptions, routingRule } from '../tools/search/options.js';
import type { WorkerOptions } from './worker-pool.js';

export interface OrchestratorOptions extends RunDefaults {
  /** How the tools of a large catalogue are chosen for each request. */
  routing?: RoutingOptions;
  /** The threads of `WorkerPool`. */
  workers?: WorkerOptions;
  /** OpenTelemetry is on if the application has `@opentelemetry/api`. */
  telemetry?: TelemetryOptions | false;
  /** Keeps runs, for approvals, conversations and recovery after a crash. */
  store?: RunStore;
}

export const checkModuleOptions = shape({
  ...DEFAULTS_RULES,
  routing: routingRule(CONNECTION_RULES),
  store: aStore,
  workers: shape({ maxThreads: aCount }),
  telemetry: orFalse(shape({ content: aBoolean })),
  http: notAnOption('cannot come from the factory, since routes are made before it runs. Put it beside useFactory.'),
});
