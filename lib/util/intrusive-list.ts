/** An item that holds its own links, so it can be in one list at a time without a node allocation. */
export interface ListItem<T> {
  previous: T | undefined;
  next: T | undefined;
}

/**
 * A doubly linked FIFO list in which every operation, including removal from the middle, takes constant time.
 * Four classes implement `ListItem`. A fifth would make its property accesses megamorphic, so use `Queue` instead.
 */
export class IntrusiveList<T extends ListItem<T>> {
  first: T | undefined = undefined;
  size = 0;

  // `first.previous` is the last item. A `last` field would need a write barrier for each push.
  get last(): T | undefined {
    return this.first?.previous;
  }

  push(item: T): void {
    const { first } = this;
    if (first === undefined) this.first = item.previous = item;
    else {
      item.previous = first.previous;
      first.previous = first.previous!.next = item;
    }
    this.size++;
  }

  remove(item: T): void {
    const { previous, next } = item;
    if (item === this.first) this.first = next;
    else previous!.next = next;
    const successor = next ?? this.first;
    if (successor !== undefined) successor.previous = previous;
    item.previous = item.next = undefined;
    this.size--;
  }

  shift(): T | undefined {
    const { first } = this;
    if (first !== undefined) this.remove(first);
    return first;
  }

  /** A copy, for loops that may modify the list. */
  toArray(): T[] {
    const items: T[] = [];
    for (let item = this.first; item !== undefined; item = item.next) items.push(item);
    return items;
  }
}

/** Appends to an array that is allocated for its first item, because V8 grows an empty array to 17 elements. */
export function appendItem<T>(items: T[] | undefined, item: T): T[] {
  if (items === undefined) return [item];
  items.push(item);
  return items;
}
