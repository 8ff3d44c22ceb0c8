import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Chat } from '../state/chat.js';
import { remembered } from '../state/remembered.js';
import { server } from '../state/server.js';
import { ChatPane } from './chat-pane.js';
import { PastRuns } from './past-runs.js';
import { PlanPane } from './plan-pane.js';

const TABS = ['Chat', 'Plan', 'Past runs'] as const;
type Tab = (typeof TABS)[number];
const lastTab = remembered<Tab>('sessionStorage', 'tab');

export function Sidebar({ chat }: { chat: Chat }): JSX.Element {
  const { hasModel, hasPlans, keepsRuns } = server.setup!;
  const [tab, setTab] = useState<Tab>(lastTab.get() ?? (hasModel ? 'Chat' : 'Plan'));
  return (
    <aside class="sidebar" aria-label="Start a run">
      <div class="tabs">
        {TABS.map((name) => (
          <button key={name} aria-pressed={name === tab} onClick={() => (setTab(name), lastTab.set(name))}>
            {name}
          </button>
        ))}
      </div>
      <div class="pane" hidden={tab !== 'Chat'}>
        <ChatPane chat={chat} />
      </div>
      <div class="pane" hidden={tab !== 'Plan'}>
        {hasPlans ? <PlanPane /> : <p class="muted">Set http.plans to true to run plans here. They need no model.</p>}
      </div>
      {tab === 'Past runs' && (
        <div class="pane">
          {keepsRuns ? <PastRuns /> : <p class="muted">Past runs need a store, and a signed-in user.</p>}
        </div>
      )}
    </aside>
  );
}
