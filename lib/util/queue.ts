import { IntrusiveList, type ListItem } from './intrusive-list.ts';

/** The handle of one value in a {@link Queue}. */
export class QueueNode<T> implements ListItem<QueueNode<T>> {
  previous: QueueNode<T> | undefined = undefined;
  next: QueueNode<T> | undefined = undefined;

  constructor(
    readonly value: T,
    private list: IntrusiveList<QueueNode<T>> | undefined,
  ) {}

  /** Removes the value from its queue. Later calls do nothing. */
  remove(): void {
    this.list?.remove(this);
    this.list = undefined;
  }
}

/** An {@link IntrusiveList} of arbitrary values. */
export class Queue<T> {
  private readonly list = new IntrusiveList<QueueNode<T>>();

  get size(): number {
    return this.list.size;
  }

  get first(): T | undefined {
    return this.list.first?.value;
  }

  get last(): T | undefined {
    return this.list.last?.value;
  }

  push(value: T): QueueNode<T> {
    const node = new QueueNode(value, this.list);
    this.list.push(node);
    return node;
  }

  shift(): T | undefined {
    const node = this.list.first;
    node?.remove();
    return node?.value;
  }

  toArray(): T[] {
    return this.list.toArray().map((node) => node.value);
  }
}
