import { createServer } from 'node:http';
import { join } from 'node:path';
import { build, type Plugin, type Rolldown } from 'vite';
import { listenOnLoopback, LOOPBACK } from './ports.ts';
import { PROJECT_ROOT } from './processes.ts';

export interface ModulePage {
  readonly url: string;
  readonly close: () => void;
}

/** Serves a page on loopback that exposes the exports of the project file `path` as the global `subject`. */
export async function serveModule(
  path: string,
  nodeEnv = 'production',
  plugins: Plugin[] = [],
): Promise<ModulePage> {
  const [{ output }] = (await build({
    root: PROJECT_ROOT,
    configFile: false,
    logLevel: 'error',
    plugins,
    resolve: { tsconfigPaths: true },
    build: {
      write: false,
      minify: false,
      lib: { entry: join(PROJECT_ROOT, path), name: 'subject', formats: ['iife'] },
    },
    define: { 'process.env.NODE_ENV': JSON.stringify(nodeEnv) },
  })) as [Rolldown.RolldownOutput];
  const server = createServer((request, response) => {
    const [type, body] =
      request.url === '/subject.js'
        ? ['javascript', output[0].code]
        : ['html', '<!doctype html><script src="/subject.js"></script>'];
    response.writeHead(200, { 'content-type': `text/${type}; charset=utf-8` }).end(body);
  });
  return {
    url: `http://${LOOPBACK}:${await listenOnLoopback(server)}/`,
    close: () => server.close().closeAllConnections(),
  };
}
