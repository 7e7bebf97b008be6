const INITIAL_CAPACITY = 16;

/** A FIFO queue that costs one array element per item. Its capacity is a power of two. */
export class RingBuffer<T> {
  size = 0;
  private items = new Array<T | undefined>(INITIAL_CAPACITY);
  private head = 0;

  /** The item at `offset` from the front. */
  get(offset: number): T | undefined {
    return offset < this.size ? this.items[(this.head + offset) & (this.items.length - 1)] : undefined;
  }

  /** Replaces the item at `offset`. If `offset` is past the end, the gap is filled with `undefined`. */
  set(offset: number, item: T): void {
    while (offset >= this.items.length) this.grow();
    this.items[(this.head + offset) & (this.items.length - 1)] = item;
    if (offset >= this.size) this.size = offset + 1;
  }

  push(item: T): void {
    if (this.size === this.items.length) this.grow();
    this.items[(this.head + this.size++) & (this.items.length - 1)] = item;
  }

  shift(): T {
    const { items, head } = this;
    const item = items[head] as T;
    items[head] = undefined;
    this.head = (head + 1) & (items.length - 1);
    // An empty buffer releases the capacity of an earlier burst.
    if (--this.size === 0 && items.length > 1024) {
      this.items = new Array<T | undefined>(INITIAL_CAPACITY);
      this.head = 0;
    }
    return item;
  }

  private grow(): void {
    const { items, head } = this;
    this.items = items.slice(head).concat(items.slice(0, head), new Array<undefined>(items.length));
    this.head = 0;
  }
}
