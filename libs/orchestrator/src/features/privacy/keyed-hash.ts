const rotated = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

/**
 * 32 bits that nobody can work out without the key, by the rounds of HalfSipHash-1-3 over a text's UTF-16 units.
 * A call of `node:crypto` for each value would take longer than all the rest of masking.
 */
export function keyedHash(key0: number, key1: number, text: string): number {
  let v0 = key0;
  let v1 = key1;
  let v2 = key0 ^ 0x6c79_6765;
  let v3 = key1 ^ 0x7465_6462;
  const words = (text.length >> 1) + 1;
  for (let round = 0; round < words + 3; round++) {
    // The last word has the length, and the unit that is left over.
    const low = 2 * round < text.length ? text.charCodeAt(2 * round) : 0;
    const high = round < words - 1 ? text.charCodeAt(2 * round + 1) : round < words ? text.length : 0;
    const word = low | (high << 16);
    v3 ^= word;
    if (round === words) v2 ^= 0xff;
    v0 = (v0 + v1) | 0;
    v1 = rotated(v1, 5) ^ v0;
    v2 = (v2 + v3) | 0;
    v3 = rotated(v3, 8) ^ v2;
    v0 = (rotated(v0, 16) + v3) | 0;
    v3 = rotated(v3, 7) ^ v0;
    v2 = (v2 + v1) | 0;
    v1 = rotated(v1, 13) ^ v2;
    v2 = rotated(v2, 16);
    v0 ^= word;
  }
  return (v1 ^ v3) >>> 0;
}
