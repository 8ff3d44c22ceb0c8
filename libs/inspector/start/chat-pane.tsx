import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { counted, verdictOf } from '../model/words.js';
import { Markdown } from '../parts/markdown.js';
import { Alert, Badge } from '../parts/value.js';
import type { Chat, Exchange } from '../state/chat.js';
import { go, linkToRun } from '../state/route.js';
import { knownFeed } from '../state/feeds.js';
import { server } from '../state/server.js';

function Said({ runId, question, answer }: Exchange): JSX.Element {
  const { run } = knownFeed(runId) ?? {};
  return (
    <div>
      <p class="question">{question}</p>
      <Markdown text={answer} />
      <a class="muted small" href={linkToRun(runId)}>
        {run?.start ? (
          <>
            <Badge {...verdictOf(run)} /> {counted(run.calls.length, 'call')}
          </>
        ) : (
          'View the run'
        )}
      </a>
      {run?.isOpen && run.status !== 'running' && (
        <p>
          <a href={linkToRun(runId)} onClick={() => scrollTo(0, 0)}>
            See what it waits for
          </a>
        </p>
      )}
    </div>
  );
}

export function ChatPane({ chat }: { chat: Chat }): JSX.Element {
  const [text, setText] = useState(chat.draft);
  const log = useRef<HTMLDivElement>(null);
  const { exchanges, isAnswering, starter } = chat;
  useEffect(() => {
    log.current?.scrollTo(0, log.current.scrollHeight);
  }, [exchanges.length, exchanges.at(-1)?.answer]);
  if (!server.setup!.hasModel)
    return (
      <p class="muted">No model is configured, so there is nobody to chat with. Plans and tools run without one.</p>
    );

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (!chat.isAnswering && text.trim() && (await chat.ask(text))) setText((now) => (now === text ? '' : now));
  }
  function onKeyDown(event: KeyboardEvent): void {
    // While Chinese is being typed, Enter picks a word.
    if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) void submit(event);
  }
  return (
    <>
      <div class="transcript" ref={log} role="log">
        {exchanges.map((exchange) => (
          <Said key={exchange.runId} {...exchange} />
        ))}
      </div>
      <Alert text={starter.error} />
      <form class="composer" onSubmit={(event) => void submit(event)}>
        <textarea
          aria-label="Message"
          placeholder="Ask the assistant"
          rows={3}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        <div class="actions">
          <button type="button" onClick={() => (chat.startOver(), go('#/runs'))}>
            New chat
          </button>
          <button class="primary" disabled={isAnswering} title="Enter">
            Send
          </button>
        </div>
      </form>
    </>
  );
}
