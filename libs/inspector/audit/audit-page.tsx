import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { FoundRun, StatsRow } from '../library.js';
import { counted, inWords, planTitle, timeOf } from '../model/words.js';
import { usePolled, useTyped } from '../parts/hooks.js';
import { usePaged } from '../parts/paged.js';
import { Alert, Badge } from '../parts/value.js';
import { getJson } from '../server/api.js';
import { STATUSES } from '../start/past-runs.js';
import { go, linkToRun } from '../state/route.js';
import { ownerName, server } from '../state/server.js';

const DAY_MS = 86_400_000;
const PERIODS = { 'last 7 days': 7 * DAY_MS, 'last day': DAY_MS, 'last 30 days': 30 * DAY_MS, 'all time': Infinity };
const costOf = (cost: number): string => String(Number(cost.toPrecision(3)));

/** A labelled field whose value counts once it has been left, or Enter is pressed. */
function useField(label: string, choices?: readonly string[]): [string, JSX.Element, (value: string) => void] {
  const [typedValue, set] = useTyped(`audit ${label}`);
  const value = typedValue || (choices?.[0] ?? '');
  const onChange = (event: Event): void => set((event.target as HTMLInputElement).value.trim());
  const field = choices ? (
    <select aria-label={label} value={value} onChange={onChange}>
      {choices.map((choice) => (
        <option key={choice} value={choice}>
          {inWords(choice) || 'any status'}
        </option>
      ))}
    </select>
  ) : (
    <input key={value} aria-label={label} placeholder={label} defaultValue={value} onChange={onChange} />
  );
  return [value, field, set];
}

export function AuditPage(): JSX.Element {
  const [period, periodField] = useField('Period', Object.keys(PERIODS));
  const [tenant, tenantField] = useField('Tenant');
  const [by, byField] = useField('Count by', ['tool', 'assistant', 'tenant']);
  const [userId, userField] = useField('User');
  const [tool, toolField, setTool] = useField('Tool');
  const [status, statusField] = useField('Status', ['', ...STATUSES]);
  const since = useMemo(() => String(Math.max(0, Date.now() - PERIODS[period as keyof typeof PERIODS])), [period]);
  const stats = usePolled(
    () => getJson<{ rows: StatsRow[] }>('/inspector/audit/stats', { by, tenant, since }),
    `${by} ${tenant} ${since}`,
    () => 60_000,
  );
  const { body, error, pager } = usePaged<{ runs: FoundRun[] }>(
    '/inspector/audit/runs',
    { tenant, since, userId, tool, status },
    { isChanging: () => false },
  );
  const open = (event: KeyboardEvent): unknown =>
    event.key === 'Enter' && go(linkToRun(encodeURIComponent((event.target as HTMLInputElement).value.trim())));

  return (
    <main class="page audit">
      <div class="actions">
        {periodField}
        {server.setup!.crossesTenants && tenantField}
        <input aria-label="Run id" placeholder="Open a run by its id" onKeyDown={open} />
      </div>
      <h2>Failures and cost by {byField}</h2>
      <Alert text={stats.error ?? error} />
      <table aria-label="Failures and cost">
        <thead>
          <tr>
            {[by, 'runs', 'calls', 'failed', 'unknown', by === 'tool' ? 'cost of those runs' : 'cost'].map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {stats.value?.rows.map(({ key, runs, calls, failed, unknown, cost }) => (
            <tr key={key}>
              <td>{by === 'tool' ? <button onClick={() => setTool(key!)}>{key}</button> : (key ?? 'none')}</td>
              {[runs, calls, failed, unknown, costOf(cost)].map((figure, at) => (
                <td key={at}>{figure}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <h2>Runs</h2>
      <div class="actions">
        {userField}
        {toolField}
        {statusField}
      </div>
      {body?.runs.length === 0 && <p class="muted">No run fits.</p>}
      <div class="past">
        {body?.runs.map((run) => (
          <a key={run.id} class="card" href={linkToRun(run.id)}>
            <span class="name">{run.tools ? planTitle(run.tools) : run.question}</span>
            <span class="muted small">
              <Badge look={run.failed + run.unknown > 0 ? 'troubled' : run.status} words={inWords(run.status)} />{' '}
              {ownerName({ ownerId: run.userId, tenant: run.tenant })}, {timeOf(run.startedAt)},{' '}
              {counted(run.calls, 'call')}, {run.failed} failed, {run.unknown} unknown
            </span>
          </a>
        ))}
      </div>
      {pager}
    </main>
  );
}
