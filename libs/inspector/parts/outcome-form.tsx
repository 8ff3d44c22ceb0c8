import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { useAction } from './hooks.js';
import { jsonOrText } from './typed-json.js';
import { Alert } from './value.js';

interface Props {
  label: string;
  buttons: [withResult: string, withError: string];
  isReady: boolean;
  send: (outcome: { result: unknown } | { error: string }) => Promise<unknown>;
}

/** Takes a call's result, or the reason that it has none, from a person. */
export function OutcomeForm({ label, buttons, isReady, send }: Props): JSX.Element {
  const [text, setText] = useState('');
  const { isBusy, error, act } = useAction();
  const disabled = !isReady || isBusy || !text.trim();
  return (
    <div class="outcome-form">
      <label>
        {label}
        <textarea rows={2} value={text} onInput={(event) => setText(event.currentTarget.value)} />
      </label>
      <div class="actions">
        <button disabled={disabled} onClick={() => act(() => send({ error: text }))}>
          {buttons[1]}
        </button>
        <button
          class="primary"
          disabled={disabled}
          onClick={() => act(() => send({ result: jsonOrText(text, 'The result') }))}
        >
          {buttons[0]}
        </button>
      </div>
      <Alert text={error} />
    </div>
  );
}
