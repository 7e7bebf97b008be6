export interface HeapItem {
  priority: number;
  /** Breaks ties: the lowest comes first. */
  order: number;
  /** Its position in the heap that it is in. Only that heap writes it. */
  heapIndex: number;
}

export function precedes(item: HeapItem, other: HeapItem): boolean {
  return item.priority === other.priority ? item.order < other.order : item.priority > other.priority;
}

/** A binary heap with the highest priority first. Removing or moving any item takes logarithmic time. */
export class PriorityHeap<Item extends HeapItem> {
  private readonly items: Item[] = [];

  get first(): Item | undefined {
    return this.items[0];
  }

  has(item: Item): boolean {
    return this.items[item.heapIndex] === item;
  }

  push(item: Item): void {
    this.moveUp(item, this.items.length);
  }

  remove(item: Item): void {
    const last = this.items.pop()!;
    if (last === item) return;
    last.heapIndex = item.heapIndex;
    this.update(last);
  }

  /** Call after a change to the `priority` or `order` of `item`. */
  update(item: Item): void {
    const { items } = this;
    let index = item.heapIndex;
    // The gap moves down to a leaf first, which takes one comparison for each level instead of two.
    for (let child = 2 * index + 1; child < items.length; child = 2 * index + 1) {
      if (child + 1 < items.length && precedes(items[child + 1]!, items[child]!)) child++;
      this.store(items[child]!, index);
      index = child;
    }
    this.moveUp(item, index);
  }

  private moveUp(item: Item, index: number): void {
    for (let parent; index > 0 && precedes(item, this.items[(parent = (index - 1) >> 1)]!); index = parent)
      this.store(this.items[parent]!, index);
    this.store(item, index);
  }

  private store(item: Item, index: number): void {
    this.items[index] = item;
    item.heapIndex = index;
  }
}
