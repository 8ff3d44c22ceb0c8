const MEANING_WEIGHT = 3;
const OTHER_SCRIPT_WEIGHT = 0.5;
/** An example shares words with a request that have nothing to do with its tool. */
const EXAMPLE_WORDS = { alone: 0.7, besideMeaning: 0.5 };
/** A few examples say little of how alike any two requests are, so the tools' own texts count as this many more. */
const PRIOR_EXAMPLES = 30;

/** How well a request fits each tool's own text, and each example. */
export interface Scores {
  tools: Float32Array;
  examples: Float32Array;
}

export interface Meaning extends Scores {
  /** How well it fits each tool's text and examples taken together. */
  centres: Float32Array;
}

interface Spread {
  count: number;
  mean: number;
  deviation: number;
}

function spreadOf(scores: Float32Array): Spread {
  let [count, sum, squares] = [0, 0, 0];
  for (const score of scores)
    if (!Number.isNaN(score)) [count, sum, squares] = [count + 1, sum + score, squares + score * score];
  const mean = sum / (count || 1);
  return { count, mean, deviation: Math.sqrt(Math.max(0, squares / (count || 1) - mean * mean)) };
}

function blended(own: Spread, ofTools: Spread): Spread {
  const blend = (field: keyof Spread): number =>
    (own.count * own[field] + PRIOR_EXAMPLES * ofTools[field]) / (own.count + PRIOR_EXAMPLES);
  return { ...own, mean: blend('mean'), deviation: blend('deviation') };
}

/** How far a score is from the mean, in standard deviations. A missing one counts as the mean. */
const standardised = (score: number, { mean, deviation }: Spread): number =>
  deviation > 1e-4 && !Number.isNaN(score) ? (score - mean) / deviation : 0;

/**
 * Puts tools and examples on one scale, and adds meaning to words. Many embedders read only the Latin script, and give noise
 * for any other. There the vectors weigh so little that they decide only among tools that the words do not.
 */
export function fuse(words: Scores, meaning: Meaning | undefined, request: string): Scores {
  if (!meaning) return { tools: words.tools, examples: words.examples.map((score) => score * EXAMPLE_WORDS.alone) };
  const letters = request.match(/\p{L}/gu)?.length ?? 0;
  const isLatin = (request.match(/\p{Script=Latin}/gu)?.length ?? 0) >= 0.9 * letters;
  const weight = isLatin ? MEANING_WEIGHT : OTHER_SCRIPT_WEIGHT;
  const ofTools = spreadOf(meaning.tools);
  // Requests resemble each other more than any description, whatever they ask for.
  const ofExamples = blended(spreadOf(meaning.examples), ofTools);
  const ofCentres = blended(spreadOf(meaning.centres), ofTools);
  // The words may fit only examples, as in another language than the descriptions'.
  const ofWords = spreadOf(words.tools);
  ofWords.deviation ||= 1;

  const tools = words.tools.map((score, slot) => {
    const centre = Number.isNaN(meaning.centres[slot]) ? -Infinity : standardised(meaning.centres[slot]!, ofCentres);
    return standardised(score, ofWords) + weight * Math.max(standardised(meaning.tools[slot]!, ofTools), centre);
  });
  const examples = words.examples.map(
    (score, slot) =>
      EXAMPLE_WORDS.besideMeaning * standardised(score, ofWords) +
      weight * standardised(meaning.examples[slot]!, ofExamples),
  );
  const least = tools.reduce((min, score) => Math.min(min, score), 0);
  return { tools: tools.map((score) => score - least), examples: examples.map((score) => score - least) };
}
