// Both sides of a loopback HTTP server that runs in its own process, so that the client cannot delay it.
import { once } from 'node:events';
import { Agent, createServer, get, type IncomingMessage, type ServerResponse } from 'node:http';
import { fileURLToPath } from 'node:url';
import { listenOnLoopback, LOOPBACK } from '../../examples/support/ports.ts';
import { ChildProcessHandle } from '../../examples/support/processes.ts';
import { json } from 'node:stream/consumers';

const WARM_UP_PATH = '/warm-up';
const WARM_UP_ROUND_COUNT = 5;

export class HttpError extends Error {
  readonly status: number;

  constructor(status: number) {
    super(`the server responded with status ${status}`);
    this.status = status;
  }
}

export interface ServerProcess {
  /** Resolves with the parsed body of a response with status 200, and otherwise rejects with an `HttpError`. */
  readonly request: <Body>(path: string) => Promise<Body>;
  readonly stop: () => Promise<unknown>;
}

export type Respond = (status: number, body?: unknown) => void;

/** Listens on a free port, and prints it for `startServerProcess`. */
export async function serve(handleRequest: (url: URL, respond: Respond) => void): Promise<void> {
  const server = createServer({ keepAliveTimeout: 60_000 }, ({ url }, response: ServerResponse) => {
    const respond: Respond = (status, body = null) =>
      void response.writeHead(status).end(JSON.stringify(body));
    if (url === WARM_UP_PATH) respond(200);
    else handleRequest(new URL(url!, `http://${LOOPBACK}`), respond);
  });
  console.log(`port ${await listenOnLoopback(server)}.`);
}

/** Runs the module at `moduleUrl`, and opens `connectionCount` keep-alive connections to it. */
export async function startServerProcess(moduleUrl: string, connectionCount: number): Promise<ServerProcess> {
  const child = new ChildProcessHandle(process.execPath, [fileURLToPath(moduleUrl)]);
  const [, port] = await child.waitFor(/port (\d+)\./);
  const agent = new Agent({ keepAlive: true });

  async function request<Body>(path: string): Promise<Body> {
    const [response] = (await once(get({ host: LOOPBACK, port, path, agent }), 'response')) as [
      IncomingMessage,
    ];
    const body = await json(response);
    if (response.statusCode !== 200) throw new HttpError(response.statusCode!);
    return body as Body;
  }

  for (let round = 0; round < WARM_UP_ROUND_COUNT; round++)
    await Promise.all(Array.from({ length: connectionCount }, () => request(WARM_UP_PATH)));
  return { request, stop: () => (agent.destroy(), child.kill()) };
}
