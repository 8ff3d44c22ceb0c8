/** A queue whose `shift` takes constant time, which an array's does not once it is long. */
export class Fifo<T> {
  private items: (T | undefined)[] = [];
  private head = 0;

  static of<T>(item: T): Fifo<T> {
    const fifo = new Fifo<T>();
    fifo.push(item);
    return fifo;
  }

  get length(): number {
    return this.items.length - this.head;
  }

  get first(): T | undefined {
    return this.items[this.head];
  }

  push(item: T): void {
    this.items.push(item);
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (this.head * 2 >= this.items.length) [this.items, this.head] = [this.items.slice(this.head), 0];
    return item;
  }
}
