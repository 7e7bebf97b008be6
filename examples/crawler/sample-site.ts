import type { HttpHandler, HttpReply } from '../support/http-server.ts';

export const createHtmlReply = (...hrefs: string[]): HttpReply => ({
  headers: { 'content-type': 'text/html; charset=utf-8' },
  body: hrefs.map((href) => `<a href="${href}">Link</a>`).join('\n'),
});

/** A site with cycles, fragments, relative links and a redirect. Its home page also has `getExtraLinks()`. */
export function createSampleSite(getExtraLinks: () => string[]): HttpHandler {
  return ({ url = '' }) => {
    if (url === '/robots.txt') return { body: 'User-agent: *\nDisallow: /admin' };
    if (url === '/')
      return createHtmlReply('docs', '/#top', '/admin', 'mailto:a@example.test', ...getExtraLinks());
    if (url === '/docs') return { status: 301, headers: { location: '/docs/' } };
    if (url === '/docs/') return createHtmlReply('..', '1', '2', '3', '4', '5');
    if (/^\/docs\/[1-5]$/.test(url)) return createHtmlReply('.', '1#usage', '../docs/5');
    return { status: 404 };
  };
}
