export default function square(value: number): number {
  return value * value;
}
