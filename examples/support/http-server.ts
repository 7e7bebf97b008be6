import { createServer, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import { listenOnLoopback, LOOPBACK } from './ports.ts';

export interface HttpReply {
  readonly status?: number;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: string;
}

export type HttpHandler = (request: IncomingMessage) => HttpReply | Promise<HttpReply>;

export interface HttpServer extends Disposable {
  /** The origin, without a trailing slash. */
  readonly url: string;
}

/** Serves `handleRequest` on a free loopback port until it is disposed. A throw becomes status 500. */
export async function startHttpServer(handleRequest: HttpHandler): Promise<HttpServer> {
  const server = createServer((request, response) => {
    void Promise.try(handleRequest, request)
      .catch((error): HttpReply => ({ status: 500, body: String(error) }))
      .then(({ status = 200, headers, body }) => response.writeHead(status, headers).end(body));
  });
  return {
    url: `http://${LOOPBACK}:${await listenOnLoopback(server)}`,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}
