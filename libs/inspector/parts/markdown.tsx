import { Lexer, type MarkedToken, type Token } from 'marked';
import { type ComponentChildren, h, type JSX } from 'preact';
import { useMemo } from 'preact/hooks';

/** A model's Markdown, built from elements and never from HTML. So HTML stays text, and an image is only a link. */
export function Markdown({ text }: { text: string }): JSX.Element {
  return useMemo(() => <div class="answer">{all(Lexer.lex(text, { gfm: true, breaks: true }))}</div>, [text]);
}

const all = (tokens: Token[] = []): ComponentChildren => tokens.map((token) => elementFor(token as MarkedToken));

function elementFor(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case 'paragraph':
      return <p>{all(token.tokens)}</p>;
    case 'heading':
      return <h4>{all(token.tokens)}</h4>;
    case 'strong':
    case 'em':
    case 'del':
    case 'blockquote':
      return h(token.type, null, all(token.tokens));
    case 'br':
    case 'hr':
      return h(token.type, null);
    case 'code':
      return <pre>{token.text}</pre>;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'list': {
      const items = token.items.map((item) => h('li', null, all(item.tokens)));
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case 'table': {
      const row = (tag: string, cells: typeof token.header): JSX.Element => (
        <tr>{cells.map((cell) => h(tag, null, all(cell.tokens)))}</tr>
      );
      return (
        <table>
          <thead>{row('th', token.header)}</thead>
          <tbody>{token.rows.map((cells) => row('td', cells))}</tbody>
        </table>
      );
    }
    case 'link':
    case 'image':
      if (!/^(?:https?|mailto):/i.test(token.href)) return token.raw;
      return (
        <a href={token.href} title={token.href} target="_blank" rel="noreferrer">
          {token.text ? all(token.tokens) : token.href}
        </a>
      );
    case 'text':
      return token.tokens ? all(token.tokens) : withChineseBold(token.raw);
    case 'escape':
      return token.text;
    case 'space':
    case 'def':
      return null;
    default:
      return token.raw;
  }
}

/** CommonMark does not end bold after punctuation unless a space follows, and in Chinese none does. */
function withChineseBold(text: string): ComponentChildren {
  return text.split(/\*\*([^*\s][^*\n]*)\*\*/).map((part, index) => (index % 2 ? h('strong', null, part) : part));
}
