import fc from 'fast-check';
import { CallFailure } from '../../../libs/orchestrator/src/types/errors.js';
import { atOnce } from '../../../libs/orchestrator/src/util/pace.js';
import { readPath } from '../../../libs/orchestrator/src/schema/path/read.js';
import { splitReferences } from '../../../libs/orchestrator/src/plan/parse/references.js';

const names = {
  author: { is: 'program' as const },
  isTool: () => true,
  has: (name) => name === 'a',
  resolve: (name) => name,
  isForEach: (name) => name === 'a',
  item: 'bound' as const,
};
const PIECES = [
  '$',
  '${',
  '}',
  '{',
  'a',
  '${a.result',
  '${item',
  '.items',
  '.',
  '..',
  '[',
  ']',
  '?',
  '@',
  '*',
  '0',
  '-1',
  ':',
  "'",
  '"',
  '\\',
  '==',
  '&&',
  '!',
  '(',
  ')',
  ' ',
  '城',
];
const noise = fc.string({ unit: fc.constantFrom(...PIECES), size: 'medium', maxLength: 14 });

it('either reads any text, losing none of it, or refuses it with a reason', () => {
  const outcomes = new Set();
  const property = fc.property(fc.constantFrom('', '${a.result'), noise, fc.jsonValue(), (start, rest, value: any) => {
    const text = `${start}${rest}}`;
    let parts;
    try {
      parts = splitReferences(text, names);
      for (const part of parts)
        if (typeof part !== 'string') outcomes.add(readPath(value, part.path) === undefined ? 'undefined' : 'read');
    } catch (error) {
      if (!(error instanceof CallFailure)) throw error;
      outcomes.add('refused');
      return;
    }
    const rejoined = parts.map((part) => part.text ?? part).join('');
    expect(rejoined.replaceAll('$', '')).toBe(text.replaceAll('$', ''));
  });
  fc.assert(property, { seed: 1, numRuns: 5_000 });
  expect(outcomes).toEqual(new Set(['read', 'refused']));
});

it('gives back any text whose ${ are escaped', () => {
  const property = fc.property(noise, (text) => {
    expect(splitReferences(text.split('${').join('$${'), names)).toEqual([text]);
  });
  fc.assert(property, { seed: 2, numRuns: 2_000 });
});

it('reaches any key through a quoted path', () => {
  const property = fc.property(fc.array(noise, { maxLength: 3 }), (keys) => {
    const [reference]: any[] = splitReferences(
      `\${a.result${keys.map((key) => `[${JSON.stringify(key)}]`).join('')}}`,
      names,
    );
    expect(
      atOnce(
        readPath(
          keys.reduceRight<any>((value, key) => ({ [key]: value }), 'found'),
          reference.path,
        ),
      ),
    ).toBe('found');
  });
  fc.assert(property, { seed: 3, numRuns: 1_000 });
});
