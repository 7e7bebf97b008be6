import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { FlowClosedError, SlotTimeoutError, type SendOptions } from 'rx-activity';
import { z } from 'zod';
import { Order } from './orders.ts';

const MAX_BODY_BYTES = 16 * 1024;

type Send = (order: Order, options: SendOptions) => Promise<unknown>;
type HttpResult = readonly [status: number, message: string];

/** Responds to `POST /orders` with 202 when the order acquires a slot, or with 503 after `maxWaitMs`. */
export function createListener(send: Send): Server {
  return createServer((request, response) => {
    void handleRequest(request, createDisconnectSignal(response), send)
      .catch(toErrorResult)
      .then(([status, message]) => {
        if (status === 503) response.setHeader('retry-after', 1);
        response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ message }));
      });
  });
}

async function handleRequest(request: IncomingMessage, signal: AbortSignal, send: Send): Promise<HttpResult> {
  if (request.method !== 'POST' || request.url !== '/orders') return [404, 'Use POST /orders'];
  const length = request.headers['content-length'];
  if (length === undefined) return [411, 'Content-Length is required'];
  if (Number(length) > MAX_BODY_BYTES) return [413, `The body is over ${MAX_BODY_BYTES} bytes`];
  await send(Order.parse(await json(request)), { signal });
  return [202, 'Accepted'];
}

function toErrorResult(error: unknown): HttpResult {
  if (error instanceof SlotTimeoutError || error instanceof FlowClosedError) return [503, error.message];
  if (error instanceof z.ZodError) return [400, z.prettifyError(error)];
  if (error instanceof SyntaxError) return [400, error.message];
  return [500, 'The order was not accepted'];
}

/** Aborts if the client disconnects before the response, which removes its order from the queue. */
function createDisconnectSignal(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  response.on('close', () => {
    if (!response.writableEnded) controller.abort();
  });
  return controller.signal;
}
