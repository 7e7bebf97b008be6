// Crawls the origins of the given URLs, or three sample sites, and obeys the Allow and Disallow rules of robots.txt.
//
//   node examples/crawler/main.ts [url...] [--broken-link]
//
// --broken-link adds one to each sample site. Ctrl-C follows no more links, and drains for at most two seconds.
import { parseArgs } from 'node:util';
import { createMonitor, fork, start } from 'rx-activity';
import { firstValueFrom, from, toArray } from 'rxjs';
import { startHttpServer } from '../support/http-server.ts';
import { getErrorMessage, runMain } from '../support/run-main.ts';
import { createCrawler, removeFragment } from './crawler.ts';
import { fetchRobotsFilter } from './fetch-page.ts';
import { createSampleSite } from './sample-site.ts';

function parseStartUrl(text: string): URL {
  const url = URL.parse(text);
  if (url === null || !/^https?:$/.test(url.protocol)) throw new Error(`${text} is not an http or https URL`);
  return url;
}

await runMain(async (signal) => {
  const { values, positionals: urls } = parseArgs({
    allowPositionals: true,
    options: { 'broken-link': { type: 'boolean' } },
  });
  using sampleSites = new DisposableStack();
  if (urls.length === 0) {
    const site = createSampleSite(() => (values['broken-link'] ? [...urls, '/missing'] : urls));
    for (let count = 0; count < 3; count++) urls.push(sampleSites.use(await startHttpServer(site)).url);
  }

  let failedCount = 0;
  const reportFailure = (subject: string, error: unknown): void => {
    console.error(`${subject}: ${getErrorMessage(error)}`);
    failedCount++;
  };
  const startUrls = urls.map(parseStartUrl);
  const readRobots = fork(fetchRobotsFilter, {
    timeoutMs: 10_000,
    onError: (error, origin) => reportFailure(`${origin}/robots.txt`, error),
  });
  const filters = await firstValueFrom(
    from(new Set(startUrls.map((url) => url.origin))).pipe(readRobots, toArray()),
  );
  const isAllowed = (url: URL): boolean => filters.some((filter) => filter(url));

  const monitor = createMonitor();
  const crawler = start(createCrawler((url) => !signal.aborted && isAllowed(url), { monitor }));
  const printed = crawler.output$.forEach(({ url, referrer, status, error }) => {
    if (status !== undefined) console.log(`${status} ${removeFragment(url)}`);
    else reportFailure(referrer ? `${url.href}, linked from ${referrer.href}` : url.href, error);
  });
  signal.addEventListener('abort', () => void crawler.drain({ timeoutMs: 2000 }));
  for (const url of startUrls) {
    // The result arrives on `output$`. The send itself rejects only if an interruption has closed the flow.
    if (isAllowed(url)) crawler.send({ url, depth: 0 }).catch(() => {});
    else reportFailure(url.href, 'not allowed by robots.txt');
  }
  await Promise.all([crawler.drain(), printed]);

  const { completed, dropped } = await firstValueFrom(monitor.stats$);
  console.log(`Requested ${completed} URLs. ${failedCount} failed, and ${dropped} were dropped.`);
  return failedCount;
});
