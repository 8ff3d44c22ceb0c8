import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { RunStatus, RunSummary } from '../library.js';
import { inWords, planTitle, timeOf } from '../model/words.js';
import { usePaged } from '../parts/paged.js';
import { Alert, Badge } from '../parts/value.js';
import { linkToRun, route } from '../state/route.js';
import { server } from '../state/server.js';
import { typed } from '../parts/hooks.js';

const TYPING_MS = 250;
export const STATUSES: RunStatus[] = [
  'running',
  'awaiting_approval',
  'waiting',
  'completed',
  'limit_reached',
  'failed',
  'cancelled',
];

/** The list is one stop for the Tab key, and the arrow keys move within it. */
function moveFocus(event: KeyboardEvent): void {
  const { nextElementSibling: ArrowDown, previousElementSibling: ArrowUp } = event.target as Element;
  const next = ({ ArrowDown, ArrowUp } as Record<string, Element | null>)[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}

export function PastRuns(): JSX.Element {
  const [query, setQuery] = useState({ search: typed.get('search') ?? '', status: '' });
  const { body, error, pager } = usePaged<{ runs: RunSummary[] }>('/runs', query, {
    isChanging: () => !query.search && !query.status,
  });
  const typing = useRef<number>(undefined);
  function search(words: string): void {
    typed.set('search', words);
    clearTimeout(typing.current);
    typing.current = setTimeout(() => setQuery((old) => ({ ...old, search: words })), TYPING_MS);
  }
  const { runId } = route();
  const tabStop = Math.max(0, body?.runs.findIndex(({ id }) => id === runId) ?? 0);
  return (
    <>
      <div class="filters">
        <input
          type="search"
          aria-label="Search your runs"
          placeholder="Search"
          defaultValue={typed.get('search')}
          onInput={(event) => search(event.currentTarget.value)}
        />
        <select aria-label="Status" onChange={(event) => setQuery({ ...query, status: event.currentTarget.value })}>
          <option value="">any status</option>
          {STATUSES.map((status) => (
            <option key={status} value={status}>
              {inWords(status)}
            </option>
          ))}
        </select>
      </div>
      <Alert text={server.trouble ? undefined : error} />
      {body?.runs.length === 0 && (
        <p class="muted">{body.next ? 'None of these runs fits, but an older one may.' : 'You have no such runs.'}</p>
      )}
      <div class="past" onKeyDown={moveFocus}>
        {body?.runs.map(({ id, status, startedAt, question, tools }, index) => (
          <a
            key={id}
            class="card"
            href={linkToRun(id)}
            aria-current={id === runId}
            tabIndex={index === tabStop ? 0 : -1}
          >
            <span class="name">{tools ? planTitle(tools) : question}</span>
            <span class="muted small">
              {/* The list does not know how the calls ended, so it shows no run in green. */}
              <Badge look={status === 'completed' ? 'ended' : status} words={inWords(status)} /> {timeOf(startedAt)}
            </span>
          </a>
        ))}
      </div>
      {pager}
    </>
  );
}
