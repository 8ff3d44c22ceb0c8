const MEANING_WEIGHT = 3;
const OTHER_SCRIPT_WEIGHT = 0.5;

/** How far each score is from the mean, in standard deviations. A missing score counts as the mean. */
function standardised(scores: Float32Array): Float32Array {
  let [count, sum, squares] = [0, 0, 0];
  for (const score of scores)
    if (!Number.isNaN(score)) [count, sum, squares] = [count + 1, sum + score, squares + score * score];
  const mean = sum / count;
  const deviation = Math.sqrt(squares / count - mean * mean);
  return scores.map((score) => (deviation > 1e-4 && !Number.isNaN(score) ? (score - mean) / deviation : 0));
}

/**
 * Adds meaning to words. Many embedders read only the Latin script, and give noise for any other. There the vectors
 * weigh so little that they decide only among tools that the words do not.
 */
export function fuse(lexical: Float32Array, semantic: Float32Array, request: string): Float32Array {
  const letters = request.match(/\p{L}/gu)?.length ?? 0;
  const isLatin = (request.match(/\p{Script=Latin}/gu)?.length ?? 0) >= 0.9 * letters;
  const weight = isLatin ? MEANING_WEIGHT : OTHER_SCRIPT_WEIGHT;
  const meaning = standardised(semantic);
  const fused = standardised(lexical).map((score, slot) => score + weight * meaning[slot]!);
  const least = fused.reduce((min, score) => Math.min(min, score), 0);
  return fused.map((score) => score - least);
}
