import { aCount, aString, oneOf, rule, shape } from '../../util/check-options.js';
import type { Role } from '../coordinator.js';
import type { RunStore } from '../store.js';
import { nameOfApplication } from './application.js';
import { Channel } from './channel.js';
import { PostgresCoordinator } from './coordinator.js';
import { Database } from './database.js';
import { PostgresLeases } from './leases.js';
import { PostgresStore } from './store.js';

export interface PostgresOptions {
  /** An `api` leaves background and resumed runs to others, and a `worker` refuses HTTP requests. Default: `both`. */
  role?: Role;
  /** How many runs this worker takes from the queue at once. Default: 200. */
  concurrency?: number;
  /** Each application needs its own. The queue's schema has `_queue` after it. Default: `orchestrator`. */
  schema?: string;
  /** The schema records it, and no other can boot there. Default: the name in the working directory's `package.json`. */
  application?: string;
  /** The size of the store's pool. Up to 6 more connections serve the queue and the signals. Default: 10. */
  connections?: number;
}

const aUrl = rule(
  'a URL such as postgres://user:password@host:5432/database, with any # / ? in the password percent-encoded',
  // A socket's URL has a user but no host.
  (url) => typeof url === 'string' && /^postgres(?:ql)?:\/\/[^#]*$/.test(url) && URL.canParse(url.replace('@/', '@_/')),
);
const checkOptions = shape({
  role: oneOf('both', 'api', 'worker'),
  concurrency: aCount,
  schema: rule(
    'a name of up to 50 lower-case letters, digits and underscores',
    (name) => typeof name === 'string' && /^[a-z_][a-z\d_]{0,49}$/.test(name),
  ),
  application: aString,
  connections: aCount,
});

/** Keeps runs in Postgres, for any number of instances. */
export function postgresStore(url: string, options: PostgresOptions = {}): RunStore {
  aUrl(url, 'The URL given to postgresStore()');
  checkOptions(options, 'postgresStore(): options');
  const { role = 'both', concurrency = 200, schema = 'orchestrator', connections = 10 } = options;
  const address = { url, schema, application: options.application ?? nameOfApplication() };
  const db = new Database(address, connections);
  const channel = new Channel(db);
  const leases = new PostgresLeases(db, channel);
  return new PostgresStore(db, leases, new PostgresCoordinator(db, channel, leases, address, role, concurrency));
}
