import fc from 'fast-check';
import { StreamedObjects } from '../../../libs/orchestrator/src/features/early-start/streamed-json.js';

const tricky = fc.string({ unit: fc.constantFrom('{', '}', '[', ']', '"', '\\', ',', 'steps', '😀', '上') });
const object = fc.dictionary(tricky, fc.oneof(tricky, fc.jsonValue({ maxDepth: 3 })), { maxKeys: 4 });
const cuts = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });

function scan(text, sizes, listKey?) {
  const scanner = new StreamedObjects(listKey);
  const found: string[] = [];
  for (let at = 0, n = 0; at < text.length; n++)
    found.push(...scanner.push(text.slice(at, (at += sizes[n % sizes.length]))));
  return found;
}

it("finds a plan's steps, and nothing else, however its text is split", () => {
  const property = fc.property(fc.array(object), fc.array(object), cuts, fc.nat(2), (steps, decoys, sizes, indent) => {
    const text = JSON.stringify({ note: 'steps', before: decoys, steps, after: { steps: decoys } }, null, indent);
    expect(scan(text, sizes, 'steps').map((step) => JSON.stringify(JSON.parse(step)))).toEqual(
      steps.map((step) => JSON.stringify(step)),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it("finds a call's arguments only once they are complete", () => {
  const property = fc.property(object, cuts, (args, sizes) => {
    const text = JSON.stringify(args);
    expect([scan(text.slice(0, -1), sizes), scan(`${text}{}`, sizes)]).toEqual([[], [text]]);
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

it('gives the same for any split of broken text', () => {
  const property = fc.property(fc.array(tricky), cuts, (parts, sizes) => {
    const text = `{"steps":[${parts.join('')}`;
    expect(scan(text, sizes, 'steps')).toEqual(scan(text, [Infinity], 'steps'));
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});
