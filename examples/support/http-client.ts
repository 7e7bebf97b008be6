import { RunTimeoutError } from 'rx-activity';

export class HttpError extends Error {
  readonly status: number;
  /** The delay that the `Retry-After` header asks for, or 0. */
  readonly retryAfterMs: number;

  constructor({ status, statusText, headers }: Response) {
    super(`HTTP ${status} ${statusText}`);
    this.status = status;
    this.retryAfterMs = parseRetryAfter(headers.get('retry-after') ?? '');
  }
}

/** `header` is a number of seconds or an HTTP date. A past date and any other value give 0. */
function parseRetryAfter(header: string): number {
  const delayMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return delayMs > 0 ? delayMs : 0;
}

/** Whether another attempt can succeed. `fetch` reports a network failure as a `TypeError` with a cause. */
export function isTransientError(error: unknown): boolean {
  if (error instanceof HttpError) return error.status === 429 || error.status >= 500;
  return error instanceof RunTimeoutError || (error instanceof TypeError && error.cause !== undefined);
}

/** Returns the parsed response body. Rejects with `HttpError` unless the status is 2xx. */
export async function postJson<Result>(url: string, body: unknown, signal?: AbortSignal): Promise<Result> {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), signal });
  const text = await response.text();
  if (!response.ok) throw new HttpError(response);
  return JSON.parse(text) as Result;
}
