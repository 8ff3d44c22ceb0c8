/**
 * Finds complete objects in JSON text that arrives in pieces, reading each character once: the whole value or, given
 * `listKey`, each element of that list in it.
 */
export class StreamedObjects {
  /** The open brackets. */
  private readonly open: string[] = [];
  private inString = false;
  private isEscaped = false;
  private isOver = false;
  /** The latest string directly inside the root object, which before a `[` is its key. */
  private key = '';
  private partial?: string;

  constructor(private readonly listKey?: string) {}

  /** The texts of the objects that this piece completes. */
  push(piece: string): string[] {
    const { open } = this;
    const found: string[] = [];
    let start = 0;
    for (let at = 0; at < piece.length && !this.isOver; at++) {
      const char = piece[at]!;
      if (this.inString) {
        this.inString = this.isEscaped || char !== '"';
        this.isEscaped = !this.isEscaped && char === '\\';
        if (this.inString && open.length === 1 && this.key.length < 100) this.key += char;
      } else if (char === '"') {
        this.inString = true;
        if (open.length === 1) this.key = '';
      } else if (char === '{' || char === '[') {
        if (char === '{' && this.isAtTarget()) [this.partial, start] = ['', at];
        open.push(char);
      } else if (char === '}' || char === ']') {
        open.pop();
        this.isOver = open.length === 0;
        if (this.partial === undefined || !this.isAtTarget()) continue;
        found.push(this.partial + piece.slice(start, at + 1));
        this.partial = undefined;
      }
    }
    if (this.partial !== undefined) this.partial += piece.slice(start);
    return found;
  }

  private isAtTarget(): boolean {
    const { open, listKey } = this;
    return listKey === undefined ? open.length === 0 : open.length === 2 && open[1] === '[' && this.key === listKey;
  }
}
