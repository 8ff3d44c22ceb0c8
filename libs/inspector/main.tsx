import { type JSX, render } from 'preact';
import { useState } from 'preact/hooks';
import { Catalogue } from './catalogue.js';
import { Details } from './details.js';
import { GraphView } from './graph.js';
import { Badge, duration } from './parts.js';
import { criticalPath, type RunModel } from './run-model.js';
import { Session } from './session.js';
import { Sidebar } from './sidebar.js';
import { Timeline } from './timeline.js';

const FRAME_MS = 40;
const REFRESH_MS = 5_000;

let redrawing: number | undefined;
const session = new Session(() => {
  // A run can send thousands of events a second.
  redrawing ??= setTimeout(() => {
    redrawing = undefined;
    render(<App />, document.body);
  }, FRAME_MS);
});

function RunView({ run }: { run: RunModel }): JSX.Element {
  const view = { run, critical: criticalPath(run), selected: session.selected, onSelect: select };
  const tokensOf = (side: 'inputTokens' | 'outputTokens'): number =>
    run.turns.reduce((sum, { usage }) => sum + (usage?.[side] ?? 0), 0);
  const needsOther = run.calls.some((call) => call.status === 'awaiting_approval' && call.needsOther);
  return (
    <>
      <div class="facts" role="status">
        <Badge status={run.status} />
        <span>
          <b>{duration(run.now - run.start)}</b>
        </span>
        <span>
          <b>{run.calls.length}</b> calls
        </span>
        <span>
          <b>{run.turns.length}</b> model turns
        </span>
        <span>
          <b>{tokensOf('inputTokens')}</b> tokens in, <b>{tokensOf('outputTokens')}</b> out
        </span>
        <code class="muted" title={run.id}>
          {run.id}
        </code>
      </div>
      {run.error && <p role="alert">{run.error}</p>}
      {needsOther && <p class="muted note">This run waits for someone other than its owner to decide.</p>}
      <GraphView {...view} />
      <Timeline {...view} />
    </>
  );
}

function select(id: string): void {
  session.selected = id;
  render(<App />, document.body);
}

function toggleTheme(): void {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  style.colorScheme = isDark ? 'light' : 'dark';
}

function App(): JSX.Element {
  const [page, setPage] = useState('Runs');
  const { shown, selected = '' } = session;
  return (
    <>
      <header>
        <h1>Orchestrator inspector</h1>
        <nav class="tabs">
          {['Runs', 'Tools'].map((name) => (
            <button key={name} aria-pressed={name === page} onClick={() => setPage(name)}>
              {name}
            </button>
          ))}
        </nav>
        <button onClick={toggleTheme}>Light / dark</button>
      </header>
      {page === 'Tools' && <Catalogue />}
      <main class="runs" hidden={page !== 'Runs'}>
        <Sidebar session={session} />
        <section class="run" aria-label="Run">
          {shown?.start ? (
            <RunView run={shown} />
          ) : (
            <p class="muted empty">Ask a question or run a plan, and its calls appear here as they happen.</p>
          )}
        </section>
        <Details item={shown?.items.get(selected)} />
      </main>
    </>
  );
}

render(<App />, document.body);
void session.refresh();
setInterval(() => document.hidden || void session.refresh(), REFRESH_MS);
setInterval(() => session.shown?.status === 'running' && session.change({}), 100);
