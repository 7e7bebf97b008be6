import { fork, start } from 'rx-activity';
import { expect, it, onTestFinished, vi } from 'vitest';

it('the expiry of an id does not keep the process alive', async () => {
  const setTimeoutSpy = vi.spyOn(globalThis, 'setTimeout');
  const { sendRequest, stop } = start(fork(String, { id: String, dedupeMs: 60_000 }));
  onTestFinished(stop);
  await sendRequest('a');
  const timeouts = setTimeoutSpy.mock.results.map(({ value }) => value as NodeJS.Timeout);
  setTimeoutSpy.mockRestore();
  expect(timeouts.map((timeout) => timeout.hasRef())).toEqual([false]);
});
