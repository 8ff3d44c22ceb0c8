import stemmer from 'stemmer';
import { inWords } from '../../util/text.js';

// Tool descriptions rarely hold these, so without this list a request's "me" and "can" would count as rare words.
const FUNCTION_WORDS = new Set(
  `a about after all also am an and any are as at be been before being both but by can could did do does each for from had has
  have he her here him his how i if in into is it its just ll m may me might more most must my no nor not of on only or other our
  please re s shall she should so some such t than that the their them then there these they this those to us ve very was we were
  what when where which while who whom why will with would you your`.split(/\s+/),
);

const UNSPACED = String.raw`\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Script=Thai}`;
const RUNS = new RegExp(String.raw`([${UNSPACED}]+)|(?:(?![${UNSPACED}])[\p{L}\p{M}])+|\p{N}+`, 'gu');
const CLAUSE_END = /[.?!;,]\s+|[。？！；，、\n]|\s(?:and|also|then|plus|as well as)\s|然后|另外|以及|并且|同时|顺便/i;
const MOST_CLAUSES = 8;
const segmenter = new Intl.Segmenter('zh', { granularity: 'word' });

const stems = new Map<string, string>();

function stemOf(word: string): string {
  if (stems.size > 50_000) stems.clear();
  if (!stems.has(word)) stems.set(word, stemmer(word.normalize('NFD').replace(/[\u0300-\u036f]/g, '')));
  return stems.get(word)!;
}

/** Stems; and for scripts without spaces, words and pairs of characters, since no segmenter cuts two texts alike. */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  for (const [run, unspaced] of inWords(text.normalize('NFKC')).toLowerCase().matchAll(RUNS)) {
    if (!unspaced) {
      if (run.length <= 40 && !FUNCTION_WORDS.has(run)) terms.push(stemOf(run));
      continue;
    }
    for (const { segment } of segmenter.segment(run)) terms.push(segment);
    for (let at = 0; at < run.length - 1; at++) terms.push(`~${run.slice(at, at + 2)}`);
  }
  return terms;
}

/** A long text gets longer parts, not more. */
export function inParts(text: string, end: RegExp, most: number): string[] {
  const pieces = text.split(end).filter((piece) => piece.trim());
  const size = Math.ceil(pieces.length / most);
  return Array.from({ length: Math.ceil(pieces.length / (size || 1)) }, (_, n) =>
    pieces.slice(n * size, (n + 1) * size).join(', '),
  );
}

/** The parts of a request that may each ask for something. */
export const clausesOf = (request: string): string[] => inParts(request, CLAUSE_END, MOST_CLAUSES);

/** A pair of characters repeats what the words say, so it counts less. */
export const weightOf = (term: string): number => (term.startsWith('~') ? 0.5 : 1);
