/** A 19-digit id would be rounded as a number, so it becomes text. Text that is no JSON stays as it is. */
export function parseKeepingIds(text: string): unknown {
  const keepDigits = (_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
  try {
    return JSON.parse(text, /(?<![\d.])\d{16}/.test(text) ? keepDigits : undefined);
  } catch {
    return text;
  }
}
