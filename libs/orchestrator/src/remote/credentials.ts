const HIDDEN = '[credential]';
const NAMES_A_KEY = /key|token|secret|sig|pass|auth|cookie|^code$/i;
const PLAIN_HEADER = /^(?:accept|content-type|user-agent)$/;
/** As a bot's token or a webhook's secret does. */
const HAS_KEY_IN_PATH = /\/(?=[^/]*\d)[^/]{20,}/;

/** What a request carries that a server may quote, and that no model, user or store is to see. */
export class Credentials {
  private readonly named: [name: string, value: string][];
  private readonly inAddress: [string, string][];

  constructor(headers: Record<string, string>, address?: URL) {
    const pairs = (address?.search.slice(1).split('&') ?? []).filter((pair) => /.=./.test(pair));
    const path = address?.pathname.replace(/\/$/, '') ?? '';
    this.inAddress = pairs
      .filter((pair) => NAMES_A_KEY.test(pair.split('=')[0]!) || /=.{16}/.test(pair))
      .map((pair) => [pair, `${pair.split('=')[0]}=${HIDDEN}`]);
    if (HAS_KEY_IN_PATH.test(path)) this.inAddress.push([path, `/${HIDDEN}`]);
    this.named = [
      ...Object.entries(headers).flatMap(([name, value]) =>
        PLAIN_HEADER.test(name) ? [] : value.split(/[\s;]+/).map((word): [string, string] => [name, word]),
      ),
      ...[...(address?.searchParams ?? [])].flatMap(([name, value]) =>
        [value, encodeURIComponent(value)].map((form): [string, string] => [name, form]),
      ),
    ];
  }

  outOfError(text: string): string {
    return this.outOf(text, this.named);
  }

  /** A result keeps what is only a setting, such as a tenant's id or an API's date, since its data may hold the same. */
  outOfResult(text: string): string {
    return this.outOf(
      text,
      this.named.filter(([name]) => NAMES_A_KEY.test(name)),
    );
  }

  private outOf(text: string, secrets: [string, string][]): string {
    // A short value would hide ordinary words, so it is known only beside its name.
    const values = secrets.flatMap(([, value]) => (value.length >= 8 ? [[value, HIDDEN] as const] : []));
    return [...this.inAddress, ...values].reduce(
      (rest, [secret, standIn]) => rest.replaceAll(secret, () => standIn),
      text,
    );
  }
}
