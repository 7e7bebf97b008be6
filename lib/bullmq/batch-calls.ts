/** Collects the calls of one event loop iteration. `execute` returns their results in the same order. */
export function batchCalls<Item, Result>(
  execute: (items: Item[]) => Promise<Result>[],
): (item: Item) => Promise<Result> {
  const items: Item[] = [];
  let results: Promise<Promise<Result>[]>;
  return (item) => {
    if (items.length === 0) results = new Promise(setImmediate).then(() => execute(items.splice(0)));
    const index = items.push(item) - 1;
    return results.then((all) => all[index]!);
  };
}

/** Like {@link batchCalls}, with one `execute` call and one shared result per page. */
export function batchCallsByPage<Item>(
  execute: (page: Item[]) => Promise<unknown>,
): (item: Item) => Promise<unknown> {
  return batchCalls((items: Item[]) =>
    splitIntoPages(items).flatMap((page) => Array<Promise<unknown>>(page.length).fill(execute(page))),
  );
}

/** Amortizes a round trip without blocking the event loop or Redis. */
const PAGE_SIZE = 500;

export function splitIntoPages<Item>(items: readonly Item[]): Item[][] {
  return Array.from({ length: Math.ceil(items.length / PAGE_SIZE) }, (_, page) =>
    items.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE),
  );
}
