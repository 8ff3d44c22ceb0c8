// A whole chat for end users: a list of conversations, reloads, edits, approvals and steering.
// Render <ChatApp /> on a page that passes the server's `http.guards`. The server needs a store.
import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  type UIMessage,
} from 'ai';
import { type ReactNode, useEffect, useState } from 'react';

const API = '/orchestrator';

/** `data-message` is what the user added to a running answer, and `data-preview` what an approval would do. */
type Message = UIMessage<{ runId: string; status?: string }, { message: { text: string }; preview: unknown }>;
type Stored = { messages: Message[]; runId?: string };
type Listed = { conversations: { id: string; title: string }[]; next?: string };

/** Gives nothing for what is not there, such as a conversation before its first message. */
async function call<T>(method: string, path: string, body?: object): Promise<T | undefined> {
  const headers = body && { 'content-type': 'application/json' };
  const response = await fetch(`${API}/${path}`, { method, headers, body: JSON.stringify(body) });
  if (response.status === 204 || response.status === 404) return undefined;
  const json = await response.json();
  if (!response.ok) throw Object.assign(new Error(json.error?.message ?? json.message), json.error);
  return json;
}

/** `useChat` gives the body of a refused request as its error's message. */
const inWords = ({ message }: Error): string =>
  (message.startsWith('{') && JSON.parse(message).error?.message) || message;

export function ChatApp(): ReactNode {
  const [id, setId] = useState(() => decodeURIComponent(location.hash.slice(1)) || crypto.randomUUID());
  const [list, setList] = useState<Listed>();
  const [stored, setStored] = useState<Stored & { id: string }>();

  async function loadList(before = ''): Promise<void> {
    const page = (await call<Listed>('GET', `conversations?${new URLSearchParams(before && { before })}`))!;
    setList((shown) => ({ ...page, conversations: [...(before ? shown!.conversations : []), ...page.conversations] }));
  }

  async function rename(other: string, title: string | null): Promise<void> {
    if (title) await call('PATCH', `conversations/${encodeURIComponent(other)}`, { title });
    await loadList();
  }

  async function remove(other: string): Promise<void> {
    await call('DELETE', `conversations/${encodeURIComponent(other)}`);
    if (other === id) setId(crypto.randomUUID());
    await loadList();
  }

  useEffect(() => {
    let isCurrent = true;
    location.hash = encodeURIComponent(id);
    void loadList();
    void call<Stored>('GET', `chat/${encodeURIComponent(id)}`).then(
      (found) => isCurrent && setStored({ messages: [], ...found, id }),
    );
    return () => void (isCurrent = false);
  }, [id]);

  return (
    <>
      <nav>
        <button onClick={() => setId(crypto.randomUUID())}>New chat</button>
        <ul>
          {list?.conversations.map((one) => (
            <li key={one.id}>
              <button onClick={() => setId(one.id)}>{one.title}</button>
              <button onClick={() => void rename(one.id, prompt('Title', one.title))}>Rename</button>
              <button onClick={() => void remove(one.id)}>Delete</button>
            </li>
          ))}
        </ul>
        {list?.next && <button onClick={() => void loadList(list.next)}>Older</button>}
      </nav>
      {stored?.id === id && <Conversation key={id} {...stored} onFinish={() => void loadList()} />}
    </>
  );
}

function Conversation({ id, runId, ...given }: Stored & { id: string; onFinish: () => void }): ReactNode {
  const [text, setText] = useState('');
  const [trouble, setTrouble] = useState<Error>();
  const { messages, status, error, sendMessage, addToolApprovalResponse } = useChat<Message>({
    ...given,
    id,
    resume: runId !== undefined,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    transport: new DefaultChatTransport({
      api: `${API}/chat`,
      // With `resume`, leaving the page does not cancel the run.
      body: { conversationId: id, resume: true },
      prepareReconnectToStreamRequest: () => ({ api: `${API}/chat/${encodeURIComponent(id)}/stream?runId=${runId}` }),
    }),
  });
  const isBusy = status === 'submitted' || status === 'streaming';
  const running = isBusy ? messages.at(-1)?.metadata?.runId : undefined;

  /** If the run has just ended, the text stays in its field, to be sent as a new message. */
  async function send(): Promise<void> {
    setTrouble(undefined);
    if (running) await call('POST', `runs/${running}/messages`, { text });
    else void sendMessage({ text });
    setText('');
  }

  function edit({ id: messageId, parts }: Message): void {
    const changed = prompt('Your message', parts.find((part) => part.type === 'text')?.text);
    if (changed) void sendMessage({ text: changed, messageId });
  }

  function show(part: Message['parts'][number]): ReactNode {
    if (part.type === 'text') return part.text;
    if (part.type === 'data-message') return <q>{part.data.text}</q>;
    if (part.type === 'data-preview') return <code>{JSON.stringify(part.data)}</code>;
    if (!isToolUIPart(part)) return null;
    if (part.state !== 'approval-requested') return `${getToolName(part)}: ${part.state}`;
    const decide = (approved: boolean): void => void addToolApprovalResponse({ id: part.approval.id, approved });
    return (
      <>
        {getToolName(part)} <code>{JSON.stringify(part.input)}</code>
        <button onClick={() => decide(true)}>Approve</button>
        <button onClick={() => decide(false)}>Deny</button>
      </>
    );
  }

  return (
    <main aria-busy={isBusy}>
      {messages.map((message) => (
        <article key={message.id} aria-label={message.role}>
          {message.parts.map((part, at) => (
            <p key={at}>{show(part)}</p>
          ))}
          {/^(?:failed|cancelled)$/.test(message.metadata?.status ?? '') && <em>{message.metadata!.status}</em>}
          {message.role === 'user' && !isBusy && <button onClick={() => edit(message)}>Edit</button>}
        </article>
      ))}
      {(trouble ?? error) && <p role="alert">{inWords((trouble ?? error)!)}</p>}
      <form onSubmit={(event) => (event.preventDefault(), void send().catch(setTrouble))}>
        <input aria-label="Message" value={text} onChange={(event) => setText(event.target.value)} />
        <button disabled={!text.trim() || (isBusy && !running)}>Send</button>
        {running && (
          <button type="button" onClick={() => void call('POST', `runs/${running}/cancel`, {}).catch(setTrouble)}>
            Stop
          </button>
        )}
      </form>
    </main>
  );
}
