import { type JSX, render } from 'preact';
import { ApprovalsPage } from './approvals/approvals-page.js';
import { UnknownPage } from './approvals/unknown-page.js';
import { Header, openPages } from './header.js';
import { RunView } from './run/run-view.js';
import { Sidebar } from './start/sidebar.js';
import { Chat, type Exchange } from './state/chat.js';
import { drawWith, redraw, redrawNow } from './state/redraw.js';
import { route } from './state/route.js';
import { feedOf, follow, goingFeeds, knownFeed } from './state/feeds.js';
import { refreshServer, server } from './state/server.js';
import { Catalogue } from './tools/catalogue.js';
import { AuditPage } from './audit/audit-page.js';

const POLL_MS = 1_500;
const CLOCK_MS = 100;
/** After a reload, a chat's earlier runs show only what was said, and a link. */
const LOADED_EXCHANGES = 10;
const OTHER_PAGES = { approvals: ApprovalsPage, unknown: UnknownPage, audit: AuditPage, tools: Catalogue };

let chat: Chat | undefined;
let lastRunId: string | undefined;

function App(): JSX.Element {
  const trouble = server.trouble && (
    <p class="trouble" role="alert">
      {server.trouble}
    </p>
  );
  if (!server.setup) return <>{trouble}</>;
  chat ??= new Chat();
  const { page, runId, selected } = route();
  if (page === 'runs') lastRunId = runId;
  const OtherPage = page !== 'runs' && openPages().includes(page) && OTHER_PAGES[page];
  return (
    <>
      <Header chat={chat} lastRunId={lastRunId} />
      {trouble}
      {OtherPage && <OtherPage />}
      <main class={runId ? 'runs has-run' : 'runs'} hidden={!!OtherPage}>
        <Sidebar chat={chat} />
        <RunView key={runId} feed={runId ? feedOf(runId) : undefined} selected={selected} />
      </main>
    </>
  );
}

function followShown(): void {
  const mayChange = ({ runId }: Exchange, at: number, all: Exchange[]): boolean =>
    at >= all.length - LOADED_EXCHANGES || !!knownFeed(runId)?.run.isOpen;
  const said = chat?.exchanges.filter(mayChange).map(({ runId }) => runId) ?? [];
  if (server.setup) follow(document.hidden ? [] : [route().runId ?? [], said].flat());
}

async function poll(): Promise<void> {
  if (!document.hidden || !server.setup) await refreshServer();
  setTimeout(() => void poll(), POLL_MS);
  redrawNow();
  followShown();
}

drawWith(() => render(<App />, document.body));
addEventListener('hashchange', () => (redrawNow(), followShown()));
// Without a store, a run ends with the connection that started it.
addEventListener(
  'beforeunload',
  (event) => !server.setup?.keepsRuns && goingFeeds().length > 0 && event.preventDefault(),
);
setInterval(() => knownFeed(route().runId)?.isGoing && redraw(), CLOCK_MS);
void poll();
