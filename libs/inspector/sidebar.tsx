import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { has } from './api.js';
import { Badge, Value } from './parts.js';
import type { Session } from './session.js';

const TABS = ['Chat', 'Plan', 'Past runs'] as const;
const PLAN_HINT = '{ "steps": [\n  { "id": "a", "tool": "…", "args": {} }\n] }';

type Props = { session: Session };

function Composer({ session, isPlan }: Props & { isPlan: boolean }): JSX.Element {
  const [text, setText] = useState('');
  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (session.working || !text.trim()) return;
    if (!isPlan) setText('');
    if (!(await (isPlan ? session.runPlan(text) : session.ask(text)))) setText(text);
  }
  function onKeyDown(event: KeyboardEvent): void {
    // While Chinese is being typed, Enter picks a word.
    const sends = isPlan ? event.ctrlKey || event.metaKey : !event.shiftKey;
    if (event.key === 'Enter' && sends && !event.isComposing) void submit(event);
  }

  return (
    <form class={isPlan ? 'composer plan' : 'composer'} onSubmit={(event) => void submit(event)}>
      <textarea
        aria-label={isPlan ? 'Plan' : 'Message'}
        placeholder={isPlan ? PLAN_HINT : 'Ask the assistant'}
        spellcheck={!isPlan}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="actions">
        {!isPlan && (
          <button type="button" onClick={() => session.newChat()}>
            New chat
          </button>
        )}
        {session.working && (
          <button type="button" onClick={() => session.working?.abort()}>
            Stop
          </button>
        )}
        <button class="primary" disabled={!!session.working} title={isPlan ? 'Ctrl+Enter' : 'Enter'}>
          {isPlan ? 'Run plan' : 'Send'}
        </button>
      </div>
    </form>
  );
}

function Transcript({ session }: Props): JSX.Element {
  const log = useRef<HTMLDivElement>(null);
  useEffect(() => {
    log.current?.scrollTo(0, log.current.scrollHeight);
  }, [session.chat.length, session.chat.at(-1)?.end]);
  return (
    <div class="transcript" ref={log} role="log">
      {session.chat.map((run, index) => (
        <div key={index}>
          <p class="question">{run.question}</p>
          <p class="answer">{run.text || run.turns.at(-1)?.text}</p>
          <button class="link" onClick={() => session.change({ shown: run, selected: undefined })}>
            <Badge status={run.status} /> {run.calls.length} calls
          </button>
        </div>
      ))}
    </div>
  );
}

function PastRuns({ session }: Props): JSX.Element {
  if (!has('store')) return <p class="muted">Past runs need a store, and a signed-in user.</p>;
  return (
    <div class="past">
      {session.past.length === 0 && <p class="muted">You have no runs yet.</p>}
      {session.past.map(({ id, status, startedAt, question }) => (
        <button key={id} aria-current={id === session.shown?.id} onClick={() => void session.open(id)}>
          <span class="name">{question || 'Plan'}</span>
          <span class="muted">
            <Badge status={status} /> {new Date(startedAt).toLocaleString()}
          </span>
        </button>
      ))}
    </div>
  );
}

export function Sidebar({ session }: Props): JSX.Element {
  const [tab, setTab] = useState<(typeof TABS)[number]>('Chat');
  return (
    <aside class="sidebar" aria-label="Start a run">
      <div class="tabs">
        {TABS.map((name) => (
          <button key={name} aria-pressed={name === tab} onClick={() => setTab(name)}>
            {name}
          </button>
        ))}
      </div>
      <div class="pane" hidden={tab !== 'Chat'}>
        <Transcript session={session} />
        <Composer session={session} isPlan={false} />
      </div>
      <div class="pane" hidden={tab !== 'Plan'}>
        {has('plans') ? (
          <Composer session={session} isPlan />
        ) : (
          <p class="muted">Set http.plans to true to run plans here.</p>
        )}
      </div>
      {tab === 'Past runs' && (
        <div class="pane">
          <PastRuns session={session} />
        </div>
      )}
      {session.error && <p role="alert">{session.error}</p>}
      <div class="approvals" aria-live="polite">
        {session.approvals.map((approval) => (
          <div key={approval.runId + approval.callId} class="approval">
            <Value title={`${approval.tool}, for ${approval.ownerId}`} value={approval.args} />
            {approval.preview !== undefined && <Value title="Preview" value={approval.preview} />}
            {approval.mayRepeat && <p>The same call may have taken effect earlier.</p>}
            <div class="actions">
              <button onClick={() => void session.open(approval.runId)}>View</button>
              <button onClick={() => void session.decide(approval, false)}>Deny</button>
              <button class="primary" onClick={() => void session.decide(approval, true)}>
                Approve
              </button>
            </div>
          </div>
        ))}
      </div>
    </aside>
  );
}
