const NUMBER = /(?<![a-z\d.]|[a-z\d][-_/:])-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?![a-z\d]|[-_/:.]\d|[-_][a-z])/g;
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d{0,14})(?:\.\d{1,6})?$/;
/** A letter or a digit of a script that puts spaces between its words. */
const LETTER = String.raw`(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{N}]`;
// A dot, a hyphen or the like joins its neighbours, so that neither `bob@x.com` nor `x.com.cn` holds `x.com`.
const INSIDE_WORD = new RegExp(`(?<=${LETTER})[.@_/+-]?${LETTER}|(?<=${LETTER}[.@_/+-])${LETTER}`, 'uy');

/** Equal for equal values. A number is one however it is written, as long as no digit is lost. */
export const asValue = (leaf: string | number): string =>
  typeof leaf === 'string' && !PLAIN_NUMBER.test(leaf) ? leaf : String(Number(leaf));

const folded = (text: string): string => text.normalize('NFKC').toLowerCase();

/** Some texts, in which values are looked for. */
export class Words {
  private readonly text: string;
  private readonly numbers: Set<string>;

  constructor(texts: readonly string[]) {
    this.text = folded(texts.join('\n'));
    // A Chinese comma parts two numbers, and folding would make it the comma of 7,500.
    const parted = folded(texts.join('\n').replaceAll('，', ' '));
    this.numbers = new Set(parted.match(NUMBER)?.map((number) => asValue(number.replaceAll(',', ''))));
  }

  /** As whole words, whatever their case. Chinese has no spaces, so any part of it counts. */
  has(leaf: string | number): boolean {
    if (PLAIN_NUMBER.test(String(leaf))) return this.numbers.has(asValue(leaf));
    // People leave the scheme and the last slash out of an address.
    const wanted = folded(String(leaf))
      .trim()
      .replace(/^https?:\/\/(.+?)\/?$/s, '$1');
    // A value such as `/` or `*` has no word to be whole, so it must stand alone.
    if (!/[\p{L}\p{N}]/u.test(wanted)) return wanted !== '' && this.text.split(/\s+/).includes(wanted);
    const isEdge = (at: number): boolean => ((INSIDE_WORD.lastIndex = at), !INSIDE_WORD.test(this.text));
    for (let at = this.text.indexOf(wanted); at >= 0; at = this.text.indexOf(wanted, at + 1))
      if (isEdge(at) && isEdge(at + wanted.length)) return true;
    return false;
  }
}

/** What stands between spaces, brackets, quotes and Chinese punctuation. */
const PIECE = /[^\s"'()<>[\]{}`\u3001-\u303f]+/g;
/** In Markdown or HTML, an address goes on until its closing mark, whatever is in it. */
const ENCLOSED = /(?<=[(<"'])(?:[a-z]{1,10}:)?\/\/[^\s)>"']+/gi;
/** It has a scheme, or a host's name or address. The number of a list's item, as in `1.中国`, is no host. */
const LINK =
  /\/\/|[\p{L}\p{N}](?:\.[a-z]{2}|(?<!(?<![a-z\d])\d)\.\p{L}{2})|\d\.\d{1,3}\.\d{1,3}\.\d|^(?:javascript|data|tel|mailto):./iu;
/** No domain ends in these. */
const FILE_NAME = /^[^/:@?]*\.(?:pdf|docx?|xlsx?|pptx?|txt|csv|png|jpe?g|gif|json|js|ts|html)$/i;
/** Chinese puts no space around a link. Next to a dot, its characters are part of the host's name. */
const AROUND_LINK =
  /^[\p{sc=Han}*_:,.]{1,200}(?<!\p{sc=Han}\.)(?=\w)|(?:(?<=[\w/])\p{sc=Han}{1,200})?[*_:,.;!?]{0,5}$/gu;

/** The addresses in a text, with bare domains and email addresses. */
export function linksIn(given: string): string[] {
  const text = given
    .replace(/(?<=[a-z\d])。(?=[a-z]{2})/g, '.')
    .replace(/[，；：！？]/g, '、')
    .normalize('NFKC');
  const pieces = [...(text.match(PIECE) ?? []), ...(text.match(ENCLOSED) ?? [])].filter((piece) => LINK.test(piece));
  return pieces.map((link) => link.replace(AROUND_LINK, '')).filter((link) => !FILE_NAME.test(link));
}
