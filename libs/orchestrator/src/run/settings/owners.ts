import { Inject, Injectable } from '@nestjs/common';
import { maxWaitOf } from '../../policies/policy.js';
import { ConfigurationError, InputError } from '../../types/errors.js';
import type { Owner, Staff } from '../../types/owner.js';
import { type AnyUser, idOf } from '../../types/run.js';
import { ORCHESTRATOR_OPTIONS } from '../../types/tokens.js';
import { logWarning } from '../../util/log.js';
import { StopSignal, within } from '../../util/stop-signal.js';
import { listOf } from '../../util/text.js';
import type { RunDefaults } from './options.js';

const MOST_TENANT_CHARS = 200;

/** A tenant as the application names it. */
export type Tenant = string | number | bigint;

/** The module's options that say whose a run is. */
export interface OwnerOptions {
  /** Default: `user.tenantId`. */
  tenantOf?: (user: any) => Tenant | null | undefined;
  /** Whether this approver or operator reaches the runs of every tenant. Default: nobody does. */
  crossTenant?: (user: any) => unknown;
}

/** A user who asks for a stored run, and the owner that they are. */
export interface Asker extends Owner {
  user: AnyUser | undefined;
}

/** `source` names where the value came from. Anything else, such as an object, could make strangers share a tenant. */
export function tenantAsText(tenant: unknown, source: string): string | undefined {
  if (tenant === undefined || tenant === null || tenant === '') return undefined;
  if (typeof tenant !== 'string' && typeof tenant !== 'bigint' && !Number.isFinite(tenant)) {
    const kind = typeof tenant === 'number' ? tenant : `of the type ${(tenant as object).constructor?.name}`;
    throw new ConfigurationError(`A tenant must be text, a number or nothing, but ${source} is ${kind}.`);
  }
  const text = String(tenant as Tenant);
  if (text.length > MOST_TENANT_CHARS)
    throw new InputError(`A tenant has at most ${MOST_TENANT_CHARS} characters, but ${source} has ${text.length}.`);
  return text;
}

/** Tells which owner a user is. */
@Injectable()
export class Owners {
  private hasWarned = false;

  constructor(@Inject(ORCHESTRATOR_OPTIONS) private readonly options: OwnerOptions & Pick<RunDefaults, 'resilience'>) {}

  of(user: AnyUser | undefined): Asker {
    return { user, userId: idOf(user)?.toString(), tenant: user ? this.tenantOf(user) : undefined };
  }

  async asStaff(asker: Asker): Promise<Asker & Staff> {
    const answer = asker.user && this.options.crossTenant?.(asker.user);
    const crosses = answer && (await within(answer, new StopSignal(), maxWaitOf(this.options), 'crossTenant'));
    return { ...asker, crossesTenants: Boolean(crosses) };
  }

  private tenantOf(user: AnyUser & { tenantId?: unknown }): string | undefined {
    const { tenantOf } = this.options;
    if (!tenantOf)
      return tenantAsText(user.tenantId, "user.tenantId, which OrchestratorModule's tenantOf(user) can convert,");
    const tenant = tenantOf(user);
    if (tenant === undefined && !this.hasWarned) {
      this.hasWarned = true;
      logWarning(
        `tenantOf gave undefined for a user with the fields ${listOf(Object.keys(user))}. All such users count as one ` +
          'tenant. Correct it, or return null for a user who has no tenant.',
      );
    }
    return tenantAsText(tenant, 'the result of tenantOf(user)');
  }
}
