import { maxWaitOf } from '../policies/policy.js';
import type { RunDefaults } from '../run/settings/options.js';
import type { Owners } from '../run/settings/owners.js';
import type { Started } from '../run/state/facts.js';
import { CallFailure } from '../types/errors.js';
import type { StoredOwner } from '../types/owner.js';
import type { RunUser } from '../types/run.js';
import type { Caller } from '../types/tool-context.js';
import { logWarning } from '../util/log.js';
import { type StopSignal, within } from '../util/stop-signal.js';
import { quote } from '../util/text.js';

/** What code asks of any object, to see whether it is a promise or has a JSON form. */
const PROBES = ['then', 'toJSON'];

/** The names that a stored run's user will lack if there is no `loadUser`. An ORM keeps fields on the prototype. */
export function fieldsBesideId(user: object): string[] {
  const names = new Set<string>();
  for (
    let owner = user;
    owner && (owner === user || Object.getPrototypeOf(owner));
    owner = Object.getPrototypeOf(owner)
  ) {
    for (const [name, field] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      if (!('value' in field) || field.value !== undefined) names.add(name);
    }
  }
  return [...names].filter((name) => !['id', 'constructor', ...PROBES].includes(name));
}

/** Who a run acts for when it goes on without its caller. */
export async function loadOwner(
  { userId: id, userFields }: Started,
  { tenant, isUnlabelled }: StoredOwner,
  { defaults, owners }: { defaults: RunDefaults; owners: Owners },
  stop: StopSignal,
): Promise<Caller> {
  const { loadUser } = defaults;
  if (id === undefined) return { identity: 'unverified' };
  if (!loadUser) return { user: userWithoutFields(id, userFields), tenant, identity: 'unverified' };
  const user = await within(loadUser(id, { tenant }), stop, maxWaitOf(defaults), 'loadUser');
  const gone: Caller = { user: { id }, tenant, identity: 'gone' };
  if (!user) return gone;

  const now = owners.of(user).tenant;
  if (isUnlabelled ?? now === tenant) return { user, tenant: now };
  const [had, has] = [tenant, now].map((one) => (one === undefined ? 'no tenant' : `the tenant ${quote(one)}`));
  logWarning(
    `A run of the user ${quote(String(id))} has ${had}, but loadUser gave a user with ${has}, so its calls are refused. ` +
      'loadUser(id, { tenant }) must give the user as they are in that tenant.',
  );
  return gone;
}

/**
 * Reading a lost field throws, since `where: { tenantId: undefined }` makes most ORMs drop the filter.
 * If it is not known which fields the user had, every one but the id counts as lost.
 */
function userWithoutFields(id: RunUser['id'], lost: string[] | undefined): RunUser {
  const refuse = (name: string): never => {
    throw new CallFailure(
      'forbidden',
      `The user's ${quote(name)} is not known in a resumed or background run, since the server has no loadUser option.`,
    );
  };
  const user = { id };
  for (const name of lost ?? []) Object.defineProperty(user, name, { enumerable: true, get: () => refuse(name) });
  if (lost) return user;
  return new Proxy(user, {
    get: (target, name) =>
      typeof name === 'symbol' || name in target || PROBES.includes(name) ? Reflect.get(target, name) : refuse(name),
  });
}
