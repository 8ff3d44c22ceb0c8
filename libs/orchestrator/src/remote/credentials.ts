const HIDDEN = '[credential]';
const NAMES_A_KEY =
  /^(?:authorization|cookie|key|sig|code|appid)$|(?:(?:api|app|access|subscription)[-_]?key|token|secret|signature|password)$/i;
const PLAIN_HEADER = /^(?:accept|content-type|user-agent)$/;
/** A part of a path such as a bot's token or a webhook's secret. A UUID there names a resource. */
const KEY_IN_PATH = /^(?![\da-f]{8}-[\da-f]{4}-)(?=.*\d).{20,}/i;

/** What a request carries that a server may quote, and that no model, user or store is to see. */
export class Credentials {
  /** Each value that was sent, with its name if it has one. */
  private readonly sent: [name: string, value: string][];
  /** Pieces of the address, with what stands in for each. */
  private readonly inAddress: [string, string][];

  constructor(headers: Record<string, string>, address?: URL) {
    const pairs = (address?.search.slice(1).split('&') ?? []).map((pair) => [pair, pair.split('=')[0]!] as const);
    const inPath = address?.pathname.split('/').filter((part) => KEY_IN_PATH.test(part)) ?? [];
    this.inAddress = [
      ...pairs
        .filter(([pair, name]) => /=./.test(pair) && (NAMES_A_KEY.test(name) || /=.{16}/.test(pair)))
        .map(([pair, name]): [string, string] => [pair, `${name}=${HIDDEN}`]),
      ...inPath.map((part): [string, string] => [`/${part}`, `/${HIDDEN}`]),
    ];
    this.sent = [
      ...Object.entries(headers).flatMap(([name, value]) =>
        PLAIN_HEADER.test(name) ? [] : value.split(/[\s;]+/).map((word): [string, string] => [name, word]),
      ),
      ...[...(address?.searchParams ?? [])].flatMap(([name, value]) =>
        [value, encodeURIComponent(value)].map((form): [string, string] => [name, form]),
      ),
      ...inPath.map((part): [string, string] => ['', part]),
    ];
  }

  outOfError(text: string): string {
    return this.outOf(text, this.sent);
  }

  /** A result keeps what may be only a setting, such as a project's name or a number, since its data may hold the same. */
  outOfResult(text: string): string {
    return this.outOf(
      text,
      this.sent.filter(([name, value]) => NAMES_A_KEY.test(name) && /\D/.test(value)),
    );
  }

  /** The same for a result that has been parsed. */
  outOfValue(value: unknown): unknown {
    if (this.sent.length === 0) return value;
    const text = JSON.stringify(value ?? null);
    const shown = this.outOfResult(text);
    return shown === text ? value : JSON.parse(shown);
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
