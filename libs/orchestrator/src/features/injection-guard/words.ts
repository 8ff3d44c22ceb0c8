const NUMBER = /(?<![A-Za-z\d.])(?:(?<![\p{L}\p{N}])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?![A-Za-z\d]|\.\d)/gu;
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
    this.numbers = new Set(this.text.match(NUMBER)?.map((number) => asValue(number.replaceAll(',', ''))));
  }

  /** As whole words, whatever their case. Chinese has no spaces, so any part of it counts. */
  has(leaf: string | number): boolean {
    if (PLAIN_NUMBER.test(String(leaf))) return this.numbers.has(asValue(leaf));
    // People leave the scheme out of an address.
    const wanted = folded(String(leaf))
      .trim()
      .replace(/^https?:\/\/(?=.)/, '');
    const isEdge = (at: number): boolean => ((INSIDE_WORD.lastIndex = at), !INSIDE_WORD.test(this.text));
    for (let at = this.text.indexOf(wanted); wanted && at >= 0; at = this.text.indexOf(wanted, at + 1))
      if (isEdge(at) && isEdge(at + wanted.length)) return true;
    return false;
  }
}

/** A run of ASCII, without the brackets and quotes that may enclose a link. */
const PIECE = /[!#-&*-;=?-Z\\^_a-z|~]+/g;
/** It has a scheme, or a host's name or address. */
const LINK = /\/\/|\w\.[a-z]{2}|\d\.\d{1,3}\.\d{1,3}\.\d|^(?:javascript|data|tel|mailto):./i;

/** The addresses in a text, with bare domains and email addresses. */
export function linksIn(text: string): string[] {
  const pieces = text.normalize('NFKC').match(PIECE) ?? [];
  return pieces.filter((piece) => LINK.test(piece)).map((link) => link.replace(/^[*_:,.]{1,5}|[*_:,.;!?]{1,5}$/g, ''));
}
