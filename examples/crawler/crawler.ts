import { fork, type ForkNode, type ForkOptions } from 'rx-activity';
import { fetchPage, type FetchedPage, type UrlFilter } from './fetch-page.ts';

export interface Link {
  readonly url: URL;
  /** The number of links and redirects from a start URL. */
  readonly depth: number;
  readonly referrer?: URL;
}

export type Page = Link & FetchedPage;

/** A fragment is not sent to the server, so URLs that differ only in it are one page. */
export const removeFragment = (url: URL): string => url.href.split('#')[0]!;

/** Fetches each input, and each link that passes `shouldFollow`, once. `overrides` replaces default options. */
export function createCrawler(
  shouldFollow: UrlFilter,
  overrides: ForkOptions<Link> = {},
): ForkNode<Link, Page> {
  // `dedupeMs` lets a failed id run again. This node turns an error into a result, so a broken link is fetched once.
  const download = fork(fetchPage, {
    maxParallelTasks: 64,
    timeoutMs: 10_000,
    onError: (error): FetchedPage => ({ error, links: [] }),
  });

  const crawl: ForkNode<Link, Page> = fork(
    async (link: Link, { send }): Promise<Page> => {
      const { result } = await send(download, link.url);
      const page = (await result)[0]!;
      for (const url of page.links.filter(shouldFollow))
        await send(crawl, { url, depth: link.depth + 1, referrer: link.url });
      return { ...link, ...page };
    },
    {
      maxParallelTasks: 64,
      key: ({ url }) => url.host,
      perKey: { maxParallelTasks: 2, rate: { limit: 1, perMs: 100 } },
      // When hosts compete for a slot, the shallowest page starts. The pages of one host start in arrival order.
      priority: ({ depth }) => -depth,
      id: ({ url }) => removeFragment(url),
      dedupeMs: Infinity,
      ...overrides,
    },
  );
  return crawl;
}
