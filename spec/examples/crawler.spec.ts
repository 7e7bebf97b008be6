import { createMonitor, start } from 'rx-activity';
import { filter, firstValueFrom, from, map, VirtualTimeScheduler } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createCrawler } from '../../examples/crawler/crawler.ts';
import { createHtmlReply, createSampleSite } from '../../examples/crawler/sample-site.ts';
import type { HttpHandler, HttpReply } from '../../examples/support/http-server.ts';
import { startScript } from '../../examples/support/processes.ts';
import {
  collectValues,
  createDeferred,
  createPendingPromise,
  trackPromise,
  yieldToEventLoop,
} from '../support/index.ts';
import { startTestServer } from './fixtures.ts';

const SAMPLE_PATHS = ['/', '/docs', '/docs/', '/docs/1', '/docs/2', '/docs/3', '/docs/4', '/docs/5'];

const startExample = (...args: string[]) => startScript('examples/crawler/main.ts', args);
const createLink = (url: string, depth = 0) => ({ url: new URL(url), depth });
const createRedirect = (location: string) => ({ status: 302, headers: { location } });

/** Starts a site that records the requested paths. A missing page is 404. */
async function startSite(pages: HttpHandler | Record<string, HttpReply | Promise<HttpReply>>) {
  const paths: string[] = [];
  const url = await startTestServer((request) => {
    paths.push(request.url!);
    return typeof pages === 'function' ? pages(request) : (pages[request.url!] ?? { status: 404 });
  });
  return { url, paths };
}

describe('the crawler example', () => {
  it('crawls its three sample sites', async () => {
    const lines = (await startExample().waitForSuccess()).trimEnd().split('\n');
    expect(lines.pop()).toBe('Requested 24 URLs. 0 failed, and 0 were dropped.');
    expect(new Set(lines).size).toBe(24);
  });

  it('requests each allowed URL once, and nothing from a host that it was not started on', async () => {
    const other = await startSite({});
    const second = await startSite({
      '/entry': createRedirect(`${other.url}/redirected`),
      '/linked': createHtmlReply(other.url, 'http://[invalid'),
    });
    const first = await startSite(createSampleSite(() => [`${second.url}/linked`]));
    await startExample(first.url, `${first.url}/#again`, `${second.url}/entry`).waitForSuccess();
    expect(first.paths.toSorted()).toEqual([...SAMPLE_PATHS, '/robots.txt']);
    expect(second.paths.toSorted()).toEqual(['/entry', '/linked', '/robots.txt']);
    expect(other.paths).toEqual([]);
  });

  it('reports a broken link once, with its referrer, and exits with 1', async () => {
    const { url, paths } = await startSite({
      '/': createHtmlReply('missing', 'a'),
      '/a': createHtmlReply('b'),
      '/b': createHtmlReply('missing'),
    });
    const { code, stderr } = await startExample(url).exited;
    expect([code, stderr]).toEqual([1, `${url}/missing, linked from ${url}/: HTTP 404 Not Found\n`]);
    expect(paths.toSorted()).toEqual(['/', '/a', '/b', '/missing', '/robots.txt']);
  });

  it('skips a host whose robots.txt fails, and crawls the others', async () => {
    const failing = await startSite(() => ({ status: 503 }));
    const working = await startSite({ '/': createHtmlReply() });
    const { code, stdout, stderr } = await startExample(failing.url, working.url).exited;
    expect([code, failing.paths]).toEqual([1, ['/robots.txt']]);
    expect(stderr).toContain(`${failing.url}/robots.txt: HTTP 503`);
    expect(stdout).toContain(`200 ${working.url}/\n`);
  });

  it('rejects an argument that is not an http URL', async () => {
    const { code, stderr } = await startExample('docs/index.html').exited;
    expect([code, stderr]).toEqual([2, 'docs/index.html is not an http or https URL\n']);
  });

  it('finishes the running page after SIGINT, follows none of its links, and drops a page that hangs', async () => {
    const [slowPage, bothRequested] = [createDeferred<HttpReply>(), createDeferred()];
    const { url, paths } = await startSite((request) => {
      if (paths.length === 3) bothRequested.resolve();
      if (request.url === '/robots.txt') return { status: 404 };
      return request.url === '/slow' ? slowPage.promise : createPendingPromise();
    });
    const example = startExample(`${url}/slow`, `${url}/hanging`);
    await bothRequested.promise;
    example.process.kill('SIGINT');
    await example.waitFor(/Interrupted by SIGINT/);
    slowPage.resolve(createHtmlReply('next'));
    expect(await example.exited).toMatchObject({
      code: 130,
      stdout: `200 ${url}/slow\nRequested 1 URLs. 0 failed, and 1 were dropped.\n`,
    });
    expect(paths).not.toContain('/next');
  });
});

describe('createCrawler', () => {
  it('resolves links against <base>, decodes entities, parses only HTML, and ends a redirect cycle', async () => {
    const { url, paths } = await startSite({
      '/': {
        headers: { 'content-type': 'text/html' },
        body: '<BASE href="/base/"><A HREF=a?x=1&amp;y=2>a</A><!-- <a href="comment"> --><a href="/text"><a href="/ping">',
      },
      '/text': { headers: { 'content-type': 'text/plain' }, body: '<a href="/unparsed">' },
      '/ping': createRedirect('pong'),
      '/pong': createRedirect('/ping#again'),
    });
    await collectValues(from([createLink(url)]).pipe(createCrawler(() => true)));
    expect(paths.toSorted()).toEqual(['/', '/base/a?x=1&y=2', '/ping', '/pong', '/text']);
  });

  it('requests two pages of a host at a time, while other hosts continue', async () => {
    const slow = await startSite(createPendingPromise);
    const fast = await startSite(createSampleSite(() => []));
    const monitor = createMonitor();
    const crawler = start(createCrawler(({ protocol }) => protocol === 'http:', { monitor }));
    onTestFinished(crawler.stop);
    for (const path of 'abcde') crawler.send(createLink(`${slow.url}/${path}`)).catch(() => {});
    await crawler.send(createLink(fast.url));
    // The fast host has nine URLs with /admin, so the rate alone would have let all five slow pages start.
    const stats = await firstValueFrom(monitor.stats$.pipe(filter(({ completed }) => completed === 9)));
    expect(stats).toMatchObject({ running: 2, waiting: 3 });
  });

  it('starts the requests to one host 100 ms apart', async () => {
    const { url } = await startSite({});
    const [scheduler, monitor] = [new VirtualTimeScheduler(), createMonitor()];
    const startTimes: number[] = [];
    monitor.events$.subscribe(({ type, at }) => type === 'started' && startTimes.push(at));
    const links$ = from('abc').pipe(map((path) => createLink(`${url}/${path}`)));
    const pages = trackPromise(collectValues(links$.pipe(createCrawler(() => true, { scheduler, monitor }))));
    while (pages.state === 'pending') {
      scheduler.flush();
      await yieldToEventLoop();
    }
    expect(startTimes).toEqual([0, 100, 200]);
  });

  it('gives a free slot to the host with the shallowest page', async () => {
    const sites = await Promise.all(
      [0, 3, 1, 2].map(async (depth) => createLink((await startSite({})).url, depth)),
    );
    const pages = await collectValues(from(sites).pipe(createCrawler(() => true, { maxParallelTasks: 1 })));
    expect(pages.map(({ depth }) => depth)).toEqual([0, 1, 2, 3]);
  });

  it('requests no URL twice for two concurrent callers', async () => {
    const { url, paths } = await startSite(createSampleSite(() => []));
    const crawler = start(createCrawler(({ origin }) => origin === url));
    await Promise.all([url, url, `${url}/docs/`].map((href) => crawler.sendRequest(createLink(href))));
    await crawler.drain();
    expect(paths.toSorted()).toEqual([...SAMPLE_PATHS, '/admin'].toSorted());
  });
});
