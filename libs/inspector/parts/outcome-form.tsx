import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { loadTools } from '../state/server.js';
import { useAction, useTyped } from './hooks.js';
import { jsonOrText } from './typed-json.js';
import { Alert, Value } from './value.js';
import type { Schema } from '../tools/schema-form.js';

interface Props {
  /** Of the call, under which what is typed is kept. */
  id: string;
  tool: string;
  label: string;
  buttons: [withResult: string, withError: string];
  isReady: boolean;
  send: (outcome: { result: unknown } | { error: string }) => Promise<unknown>;
}

/** Takes a call's result, or the reason that it has none, from a person. */
export function OutcomeForm({ id, tool, label, buttons, isReady, send }: Props): JSX.Element {
  const [text, setText] = useTyped(id);
  const { isBusy, error, act } = useAction();
  const [shape, setShape] = useState<object>();
  const loadShape = async (): Promise<Schema> => (await loadTools()).find(({ name }) => name === tool)?.returns ?? {};
  const showShape = (): void => act(async () => setShape(await loadShape()));
  const result = async (): Promise<unknown> =>
    [(await loadShape()).type].flat().includes('string') ? text : jsonOrText(text, 'The result');
  const disabled = !isReady || isBusy || !text.trim();
  return (
    <div class="outcome-form">
      <label>
        {label}
        <textarea rows={2} value={text} onInput={(event) => setText(event.currentTarget.value)} />
      </label>
      <div class="actions">
        {!shape && <button onClick={showShape}>Show the result's schema</button>}
        <button disabled={disabled} onClick={() => act(() => send({ error: text }))}>
          {buttons[1]}
        </button>
        <button class="primary" disabled={disabled} onClick={() => act(async () => send({ result: await result() }))}>
          {buttons[0]}
        </button>
      </div>
      {isBusy && <p class="muted">Waiting for the server…</p>}
      <Alert text={error} />
      <Value title="The result's schema" value={shape && (Object.keys(shape).length > 0 ? shape : 'None is known.')} />
    </div>
  );
}
