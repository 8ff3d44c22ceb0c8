import type { JSX } from 'preact';
import { inWords } from '../model/words.js';
import { useBroughtIntoView } from './hooks.js';

const MOST_SHOWN_CHARS = 50_000;

export function Badge({ look, words = inWords(look) }: { look: string; words?: string }): JSX.Element {
  return <span class={`badge ${look}`}>{words}</span>;
}

export function Alert({ text }: { text?: string }): JSX.Element | null {
  const element = useBroughtIntoView<HTMLParagraphElement>(text);
  return text ? (
    <p role="alert" ref={element}>
      {text}
    </p>
  ) : null;
}

export function Value({ title, value }: { title: string; value: unknown }): JSX.Element | null {
  if (value === undefined || value === '') return null;
  const text = typeof value === 'string' ? value : JSON.stringify(value, null, 2);
  const rest = text.length - MOST_SHOWN_CHARS;
  return (
    <section class="value">
      <h3>{title}</h3>
      <pre>
        {rest > 0
          ? `${text.slice(0, MOST_SHOWN_CHARS / 2)}\n… ${rest} more characters …\n${text.slice(-MOST_SHOWN_CHARS / 2)}`
          : text}
      </pre>
    </section>
  );
}
