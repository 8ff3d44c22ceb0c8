import type { JSX } from 'preact';
import type { Chat } from './state/chat.js';
import { redrawNow } from './state/redraw.js';
import { remembered } from './state/remembered.js';
import { linkTo, type PageName, PAGES, route } from './state/route.js';
import { refreshServer, server } from './state/server.js';

const theme = remembered<string>('localStorage', 'theme');
const { style } = document.documentElement;
style.colorScheme = theme.get() ?? '';

function toggleTheme(): void {
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  theme.set((style.colorScheme = isDark ? 'light' : 'dark'));
}

export function openPages(): PageName[] {
  const { keepsRuns, isOperator, isAuditor } = server.setup!;
  const isOpen = { runs: true, approvals: keepsRuns, unknown: isOperator, audit: isAuditor, tools: true };
  return (Object.keys(PAGES) as PageName[]).filter((name) => isOpen[name]);
}

export function Header({ chat, lastRunId }: { chat: Chat; lastRunId?: string }): JSX.Element {
  const { userId, tenant, assistants, assistant } = server.setup!;
  const { page } = route();
  const { length: waiting } = server.approvals;
  function choose(name: string): void {
    if (chat.exchanges.length > 0 && !confirm('A chat stays with its assistant. Start a new one?')) return redrawNow();
    server.assistant = name;
    chat.startOver();
    void refreshServer();
  }
  return (
    <header>
      <button class="skip" onClick={() => document.querySelector<HTMLElement>('[role=listbox]')?.focus()}>
        Skip to the timeline
      </button>
      <h1>Orchestrator inspector</h1>
      <nav class="tabs">
        {openPages().map((name) => (
          <a
            key={name}
            href={linkTo({ page: name, runId: name === 'runs' ? lastRunId : undefined })}
            aria-current={name === page}
          >
            {PAGES[name]}
            {name === 'approvals' && waiting > 0 && (
              <>
                {' '}
                <span class="badge awaiting_approval">{waiting}</span>
              </>
            )}
          </a>
        ))}
      </nav>
      {assistants.length > 0 && (
        <select
          aria-label="Assistant"
          value={server.assistant ?? assistant}
          onChange={(event) => choose(event.currentTarget.value)}
        >
          {assistant !== undefined && !assistants.includes(assistant) && <option disabled>{assistant}</option>}
          {assistants.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
      <span class="muted user">
        {userId === undefined ? (
          'Nobody is signed in'
        ) : (
          <>
            Signed in as <b>{userId}</b>
            {tenant !== undefined && ` of ${tenant}`}
          </>
        )}
      </span>
      <button onClick={toggleTheme}>Light / dark</button>
    </header>
  );
}
