import { idOf } from './run.js';
import type { Caller } from './tool-context.js';

/** Whom a run belongs to. The same id in another tenant is a stranger. */
export interface Owner {
  userId?: string;
  tenant?: string;
}

/** The owner of a stored run. */
export interface StoredOwner extends Owner {
  /** An earlier release stored the run without a tenant, so it is within every tenant's reach. */
  isUnlabelled?: true;
}

/** Someone who may act on other people's runs, as an approver or an operator does. */
export interface Staff extends Owner {
  /** Otherwise they reach only the runs of their own tenant. */
  crossesTenants: boolean;
}

/** Equal for the same owner, and `undefined` for one without an id. */
export const ownerKey = ({ userId, tenant }: Owner): string | undefined =>
  userId === undefined ? undefined : JSON.stringify([tenant, userId]);

const isInTenant = (run: StoredOwner, { tenant }: Owner): boolean => run.isUnlabelled ?? run.tenant === tenant;

export const isOwnedBy = (run: StoredOwner, owner: Owner): boolean =>
  run.userId !== undefined && run.userId === owner.userId && isInTenant(run, owner);

export const isInReach = (run: StoredOwner, staff: Staff): boolean => staff.crossesTenants || isInTenant(run, staff);

export const ownerOf = ({ user, tenant }: Caller): Owner => ({ userId: idOf(user)?.toString(), tenant });
