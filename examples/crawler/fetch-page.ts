import { DomUtils, parseDocument } from 'htmlparser2';
import robotsParser from 'robots-parser';
import type { Context } from 'rx-activity';
import { HttpError } from '../support/http-client.ts';

const USER_AGENT = 'rx-activity-example';
const headers = { 'user-agent': USER_AGENT };

export type UrlFilter = (url: URL) => boolean;

export interface FetchedPage {
  readonly status?: number;
  /** Set instead of `status` if the page could not be fetched. */
  readonly error?: unknown;
  /** The page's links, or the target of a redirect. */
  readonly links: URL[];
}

/** Does not follow a redirect: its target is subject to the same limits and filters as any other link. */
export async function fetchPage(url: URL, { signal }: Context): Promise<FetchedPage> {
  const response = await fetch(url, { headers, redirect: 'manual', signal });
  const { status } = response;
  if (response.ok && /html/i.test(response.headers.get('content-type') ?? ''))
    return { status, links: extractLinks(await response.text(), url) };
  await response.body?.cancel();
  if (response.ok) return { status, links: [] };
  const location = status < 400 ? response.headers.get('location') : null;
  if (location === null) throw new HttpError(response);
  return { status, links: [new URL(location, url)] };
}

function extractLinks(html: string, pageUrl: URL): URL[] {
  const document = parseDocument(html);
  const getHrefs = (tagName: string): string[] =>
    DomUtils.getElementsByTagName(tagName, document).flatMap(({ attribs }) => attribs.href ?? []);
  const baseUrl = URL.parse(getHrefs('base')[0] ?? '', pageUrl) ?? pageUrl;
  return getHrefs('a').flatMap((href) => URL.parse(href, baseUrl) ?? []);
}

/** Returns whether a URL is on `origin` and allowed by its robots.txt. Rejects if that is unreachable. */
export async function fetchRobotsFilter(origin: string, { signal }: Context): Promise<UrlFilter> {
  const response = await fetch(`${origin}/robots.txt`, { headers, redirect: 'manual', signal });
  const text = await response.text();
  // As RFC 9309 specifies, a missing file allows every URL.
  const isMissing = response.status >= 400 && response.status < 500 && response.status !== 429;
  if (!response.ok && !isMissing) throw new HttpError(response);
  const robots = robotsParser(response.url, response.ok ? text : '');
  return (url) => robots.isAllowed(url.href, USER_AGENT) === true;
}
