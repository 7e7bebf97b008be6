// A thread task whose input is `[command, argument]`.
/* global queueMicrotask */
import { Buffer } from 'node:buffer';
import { stat } from 'node:fs';
import process from 'node:process';
import { setImmediate, setTimeout } from 'node:timers';
import { threadId } from 'node:worker_threads';
import { move, workerData } from 'piscina';

class QuotaError extends RangeError {
  name = 'QuotaError';
  limits = new Map([['files', 3n]]);
  retry = () => {};
}

let lastBytes;

/** The callbacks of `deferFailure` fail once the promise is resolved, which a later run does. */
const trigger = Promise.withResolvers();
const throwLateError = () => {
  throw new RangeError('late');
};
const deferredFailures = {
  timer: () => setTimeout(throwLateError),
  microtask: () => queueMicrotask(throwLateError),
  'I/O callback': () => stat(import.meta.filename, throwLateError),
  promise: throwLateError,
  'process.exit': () => setTimeout(() => process.exit(3)),
};

const commands = {
  echo: (value) => value,
  describe: (_, ctx) => ({ threadId, workerData, provenance: ctx.provenance }),
  exit: () => process.exit(7),
  crash: () => new Promise(() => setImmediate(() => JSON.parse('{'))),
  throw: (value) => Promise.reject(value),
  rejectUnhandled: () => void Promise.reject(new Error('unhandled')),
  incrementLater: (counter) => void setTimeout(() => Atomics.add(counter, 0, 1), 50),
  deferFailure(kind) {
    void trigger.promise.then(deferredFailures[kind]);
    return threadId;
  },
  /** Starts the deferred failure, and stays active until `counter` is incremented. */
  async triggerFailure(counter) {
    trigger.resolve();
    await Atomics.waitAsync(counter, 0, 0).value;
    return threadId;
  },
  quota() {
    const cause = Object.assign(new Error('disk'), { code: 'ENOSPC' });
    throw new QuotaError('too many', { cause });
  },
  exhaustHeap() {
    for (const all = []; ;) all.push(Array.from({ length: 1000 }, () => ({})));
  },
  uncloneable: () => ({ callback() {} }),
  /** Blocks until `count` threads have incremented `counter`. */
  waitAtBarrier({ counter, count }) {
    let arrived = Atomics.add(counter, 0, 1) + 1;
    Atomics.notify(counter, 0);
    for (; arrived < count; arrived = Atomics.load(counter, 0)) Atomics.wait(counter, 0, arrived);
    return threadId;
  },
  spin(counter) {
    for (;;) Atomics.add(counter, 0, 1);
  },
  reverse: (bytes) => move((lastBytes = bytes.reverse())),
  moveBuffer: (text) => move(Buffer.from(text)),
  getLastLength: () => lastBytes.length,
};

export default (input, ctx) =>
  input instanceof Uint8Array ? commands.reverse(input) : commands[input[0]](input[1], ctx);
