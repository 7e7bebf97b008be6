import { fileURLToPath } from 'node:url';
import type { Worker } from 'node:worker_threads';
import { move } from 'piscina';
import { fork, parallel, start } from 'rx-activity';
import { threads, type RemoteStep, type ThreadsOptions } from 'rx-activity/threads';
import { of } from 'rxjs';
import { afterEach, beforeEach, describe, expect, expectTypeOf, it, onTestFinished, vi } from 'vitest';
import { PROJECT_ROOT, runCommand } from '../../examples/support/processes.ts';
import { collectValues } from '../support/index.ts';

const COMMANDS = new URL('tasks/commands.js', import.meta.url);
const COMPILED = new URL('tasks/commonjs/compiled.js', import.meta.url);

const createCounter = () => new Int32Array(new SharedArrayBuffer(4));
const waitForIncrement = (counter: Int32Array) => vi.waitUntil(() => Atomics.load(counter, 0) > 0, 50_000);

let spawned: Worker[];
const recordWorker = (worker: Worker) => void spawned.push(worker);
const countLiveWorkers = () => spawned.filter(({ threadId }) => threadId !== -1).length;

beforeEach(() => {
  spawned = [];
  process.on('worker', recordWorker);
});
afterEach(() => void process.off('worker', recordWorker));

function startFlow(options: ThreadsOptions<never> = {}, module: URL | string = COMMANDS, forkOptions = {}) {
  const step = threads<never, unknown>(module, { maxThreads: 1, ...options });
  const flow = start(fork(step, forkOptions), { errorLog: () => {} });
  onTestFinished(flow.stop);
  const request = async (input: unknown, signal?: AbortSignal) =>
    (await (await flow.send(input as never, { signal })).result)[0];
  return { ...flow, request };
}

describe('threads', () => {
  it('runs partitions, and terminates its threads before the stream completes', async () => {
    const sum = threads<number[], number>(fileURLToPath(COMPILED), { maxThreads: 2 });
    expect(await collectValues(of([1, 2, 3, 4, 5]).pipe(parallel(sum, { chunkSize: 2 })))).toEqual([
      [3, 7, 5],
    ]);
    expect([spawned.length, countLiveWorkers()]).toEqual([2, 0]);
  });

  it('runs on up to maxThreads threads concurrently', async () => {
    const { request } = startFlow({ maxThreads: 2 });
    const barrier = { counter: createCounter(), count: 2 };
    const ids = await Promise.all([1, 2, 3, 4, 5].map(() => request(['waitAtBarrier', barrier])));
    expect([new Set(ids).size, spawned.length]).toEqual([2, 2]);
  });

  it('starts waiting runs in order', async () => {
    const { request } = startFlow();
    const ended: unknown[] = [];
    await Promise.all([1, 2, 3, 4, 5].map(async (n) => ended.push(await request(['echo', n]))));
    expect(ended).toEqual([1, 2, 3, 4, 5]);
  });

  it('creates a pool per flow', async () => {
    const node = fork(threads<unknown[], unknown>(COMMANDS, { maxThreads: 1 }));
    const [first, other] = [start(node), start(node)];
    await Promise.all([first, other].map(async ({ send }) => (await send(['echo', 1])).result));
    await first.drain();
    expect(countLiveWorkers()).toBe(1);
    expect(await (await other.send(['echo', 2])).result).toEqual([2]);
    await other.drain();
    expect([spawned.length, countLiveWorkers()]).toEqual([2, 0]);
  });

  it('passes provenance, workerData and structured-cloneable values', async () => {
    const { request } = startFlow({ workerData: 'shared' }, COMMANDS.href, { name: 'crunch' });
    expect(await request(['describe'])).toMatchObject({
      workerData: 'shared',
      provenance: { node: 'crunch', arrival: 0, attempt: 1 },
    });
    const value = new Map([[new Date(5), 7n]]);
    expect(await request(['echo', value])).toEqual(value);
  });

  it("runs an idle thread's timers", async () => {
    const counter = createCounter();
    await startFlow().request(['incrementLater', counter]);
    expect(await waitForIncrement(counter)).toBe(true);
  });

  it('lets a process exit while its threads are idle', async () => {
    const script = `
      import { fork, start } from 'rx-activity';
      import { threads } from 'rx-activity/threads';
      const step = threads('${COMPILED.href}', { idleTimeoutMs: Infinity });
      console.log(...(await (await start(fork(step)).send([1, 2])).result));`;
    const args = ['--input-type=module', '--eval', script];
    expect(
      await runCommand(process.execPath, args, {
        cwd: PROJECT_ROOT,
        env: { ...process.env, FORCE_COLOR: '0' },
      }),
    ).toBe('3\n');
  });

  it('infers its types from the task', () => {
    type Task = (chunk: string[]) => Promise<number>;
    expectTypeOf(threads<Task>(COMMANDS)).toEqualTypeOf<RemoteStep<string[], number>>();
  });
});

describe('transferables', () => {
  it('transfers the inputs listed by transfer, and the results wrapped in move', async () => {
    const { request } = startFlow({
      transfer: (input: unknown) => (input instanceof Uint8Array ? [input.buffer] : []),
    });
    const bytes = Uint8Array.of(1, 2, 3);
    expect(await request(bytes)).toEqual(Uint8Array.of(3, 2, 1));
    expect([bytes.length, await request(['getLastLength'])]).toEqual([0, 0]);
  });

  it('transfers an input wrapped in move, and copies any other', async () => {
    const { request } = startFlow();
    const [moved, copied] = [Uint8Array.of(1, 2), Uint8Array.of(3, 4)];
    expect([await request(move(moved)), await request(copied)]).toEqual([
      Uint8Array.of(2, 1),
      Uint8Array.of(4, 3),
    ]);
    expect([moved.length, [...copied]]).toEqual([0, [3, 4]]);
  });

  it('transfers the items of a chunk that are wrapped in move', async () => {
    const bytes = Uint8Array.of(1, 2);
    expect([await startFlow().request(['echo', move(bytes)]), bytes.length]).toEqual([
      Uint8Array.of(1, 2),
      0,
    ]);
  });

  it('copies small Buffers, which share their memory', async () => {
    const { request } = startFlow({ transfer: ({ buffer }: Buffer) => [buffer] });
    const reversed = await Promise.all([1, 2, 3].map((n) => request(Buffer.from([0, n]))));
    expect(reversed).toEqual([1, 2, 3].map((n) => Uint8Array.of(n, 0)));
  });

  it('copies a pooled Buffer that is wrapped in move, as an input and as a result', async () => {
    const { request } = startFlow();
    expect(await request(['echo', move(Buffer.from('ab'))])).toEqual(Uint8Array.of(97, 98));
    expect(await request(['moveBuffer', 'ab'])).toEqual(Uint8Array.of(97, 98));
  });

  it('transfers an unpooled ArrayBuffer whose size equals Buffer.poolSize', async () => {
    const { request } = startFlow({ transfer: ([, buffer]: [string, ArrayBuffer]) => [buffer] });
    const buffer = new ArrayBuffer(Buffer.poolSize);
    expect(await request(['echo', buffer])).toHaveProperty('byteLength', Buffer.poolSize);
    expect(buffer.detached).toBe(true);
  });

  it('rejects when transfer does not return an array', async () => {
    const { request } = startFlow({ transfer: ({ buffer }: Buffer) => buffer as never });
    await expect(request(Uint8Array.of(1))).rejects.toThrow(/must return an array.*ArrayBuffer/);
  });

  it('rejects a buffer that another run has reserved', async () => {
    const { request } = startFlow({ transfer: ([, buffer]: [string, ArrayBuffer]) => [buffer] });
    const input = ['echo', new ArrayBuffer(4)];
    const [first, second] = [request(input), request(input)];
    await expect(second).rejects.toThrow(/already been transferred/);
    expect(await first).toHaveProperty('byteLength', 4);
  });

  it('transfers a buffer whose first run was cancelled while queued', async () => {
    const { request } = startFlow({
      transfer: ([, part]: unknown[]) => (part instanceof ArrayBuffer ? [part] : []),
    });
    const [counter, input] = [createCounter(), ['echo', new ArrayBuffer(4)]];
    const controller = new AbortController();
    const cancelled = [['spin', counter], input].map((command) => request(command, controller.signal));
    await waitForIncrement(counter);
    controller.abort();
    await Promise.allSettled(cancelled);
    expect(await request(input)).toHaveProperty('byteLength', 4);
  });

  it('does not retry with a detached buffer', async () => {
    const { request } = startFlow({ transfer: ([, buffer]: [string, ArrayBuffer]) => [buffer] }, COMMANDS, {
      retry: { count: 1 },
    });
    await expect(request(['throw', new ArrayBuffer(4)])).rejects.toThrow(/already been transferred/);
  });
});

describe('errors', () => {
  it('preserve their class, stack, cause and properties', async () => {
    class QuotaError extends RangeError {}
    const error = await startFlow({ errors: [QuotaError] })
      .request(['quota'])
      .catch((error: unknown) => error);
    expect(error).toBeInstanceOf(QuotaError);
    expect(error).toMatchObject({
      name: 'QuotaError',
      message: 'too many',
      limits: new Map([['files', 3n]]),
      stack: expect.stringContaining('commands.js') as string,
      cause: { message: 'disk', code: 'ENOSPC' },
    });
  });

  it('preserve a non-Error value, and do not terminate the thread', async () => {
    const { request } = startFlow();
    for (const thrown of [null, undefined, 'text', { status: 4 }])
      await expect(request(['throw', thrown])).rejects.toEqual(thrown);
    expect(spawned).toHaveLength(1);
  });

  it.each([
    ['exit', /exited with code: 7/],
    ['crash', /JSON/],
    ['rejectUnhandled', /unhandled/],
    ['exhaustHeap', /memory limit/],
    ['uncloneable', /could not be cloned/],
  ])('%s fails only its own run', async (command, message) => {
    const { request } = startFlow({ maxThreads: 2, resourceLimits: { maxOldGenerationSizeMb: 48 } });
    const barrier = { counter: createCounter(), count: 2 };
    const sibling = request(['waitAtBarrier', barrier]);
    await waitForIncrement(barrier.counter);
    const [failing, next] = [request([command]), request(['waitAtBarrier', barrier])];
    await expect(failing).rejects.toThrow(message);
    expect(await Promise.all([sibling, next])).toEqual([expect.any(Number), expect.any(Number)]);
  });

  it('fails only the run of an uncloneable input', async () => {
    const { request } = startFlow();
    await expect(request(['echo', () => 1])).rejects.toThrow(/could not be cloned/);
    expect(await request(['echo', 1])).toBe(1);
  });

  it.each([
    ['is missing', new URL('tasks/missing.js', import.meta.url), /missing\.js/],
    [
      'has no default function',
      'data:text/javascript,export const a = 1',
      /default export of data:.* function/,
    ],
    ['throws as it loads', 'data:text/javascript,throw new Error("no licence")', /no licence/],
  ])('rejects with the cause when the module %s', async (_, module, message) => {
    await expect(startFlow({}, module).request([])).rejects.toThrow(message);
  });

  it.each([
    [{ workerData: { callback() {} } }, /could not be cloned/],
    [{ execArgv: ['--no-such-flag'] }, /no-such-flag/],
  ])('fails every run when no thread can be created (%#)', async (options, message) => {
    const { request } = startFlow(options);
    await Promise.all([1, 2, 3].map(() => expect(request(['echo'])).rejects.toThrow(message)));
  });

  it('do not discard the buffered output of the task', async () => {
    const { request } = startFlow(
      {},
      'data:text/javascript,export default () => { console.log("a"); console.log("b"); throw 1 }',
    );
    let printed = '';
    process.once('worker', ({ stdout }) =>
      stdout
        .unpipe()
        .on('data', (text) => (printed += text))
        .resume(),
    );
    await expect(request([])).rejects.toBe(1);
    await vi.waitUntil(() => printed === 'a\nb\n', 10_000);
  });

  it('fails every run when threads cannot start', async () => {
    const { request } = startFlow({ maxThreads: 2, execArgv: ['--require', './no-such-preload'] });
    vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => void vi.restoreAllMocks());
    await Promise.all([1, 2, 3].map(() => expect(request(['echo'])).rejects.toThrow(/no-such-preload/)));
  });

  it.each([
    [() => threads('./task.js'), /the module must be a URL or an absolute path/],
    [() => threads(COMMANDS, { maxThreads: 0 }), /maxThreads must be an integer of 1 or more, but it is 0/],
    [() => threads(COMMANDS, { errors: [Date as never] }), /errors must be an array of classes/],
    [() => threads(COMMANDS, { threads: 2 } as never), /unknown option threads/],
  ])('throws for an invalid definition (%#)', (define, message) => expect(define).toThrow(message));
});

describe('an uncaught error of a run that has ended', () => {
  it.each([
    ['timer', 'late'],
    ['microtask', 'late'],
    ['I/O callback', 'late'],
    ['promise', 'late'],
    ['process.exit', 'process.exit(3) was called after the run ended'],
  ])('from a %s is printed, and does not fail the active run', async (kind, message) => {
    const printed = Promise.withResolvers<Error>();
    const consoleError = vi.spyOn(console, 'error').mockImplementation(printed.resolve);
    onTestFinished(() => consoleError.mockRestore());
    const { request, drain } = startFlow({}, COMMANDS, { name: 'resize' });
    const threadId = await request(['deferFailure', kind]);
    const counter = createCounter();
    const activeRun = request(['triggerFailure', counter]);

    expect(await Promise.race([printed.promise, activeRun])).toMatchObject({
      message: expect.stringMatching(
        /^threads: uncaught error after run ".+" of node "resize" ended$/,
      ) as string,
      cause: { message },
    });
    Atomics.add(counter, 0, 1);
    Atomics.notify(counter, 0);
    expect(await activeRun).toBe(threadId);
    expect(await drain()).toEqual({ completed: 2, failed: 0, dropped: 0 });
    expect(consoleError).toHaveBeenCalledOnce();
  });
});

describe('any other uncaught error', () => {
  it("fails the active run when it comes from a callback of the module's top level", async () => {
    const source = `
      const { promise, resolve } = Promise.withResolvers();
      promise.then(() => { throw new Error('connection lost') });
      export default () => new Promise(() => resolve());`;
    const { request } = startFlow({}, `data:text/javascript,${encodeURIComponent(source)}`);
    await expect(request([])).rejects.toThrow('connection lost');
  });

  it("is passed to the module's own uncaughtException listener", async () => {
    const source = `
      export default () => new Promise((resolve) => {
        process.on('uncaughtException', ({ message }) => resolve(message));
        setTimeout(() => { throw new Error('handled') });
      });`;
    expect(await startFlow({}, `data:text/javascript,${encodeURIComponent(source)}`).request([])).toBe(
      'handled',
    );
  });
});

describe('cancellation', () => {
  it('terminates a busy thread, removes a queued run, and starts the next', async () => {
    const { request, drain } = startFlow();
    const [busy, waiting] = [createCounter(), createCounter()];
    const controller = new AbortController();
    const cancelled = [busy, waiting].map((counter) => request(['spin', counter], controller.signal));
    const next = request(['echo', 1]);
    await waitForIncrement(busy);
    controller.abort(new Error('enough'));
    await Promise.all(cancelled.map((run) => expect(run).rejects.toThrow('enough')));
    expect(await next).toBe(1);
    expect(await drain()).toEqual({ completed: 1, failed: 0, dropped: 2 });
    await vi.waitUntil(() => countLiveWorkers() === 0, 50_000);
    expect(waiting[0]).toBe(0);
  });

  it('terminates an infinite loop at timeoutMs', async () => {
    const { request } = startFlow({}, COMMANDS, { timeoutMs: 50 });
    await expect(request(['spin', createCounter()])).rejects.toMatchObject({ name: 'RunTimeoutError' });
  });

  it('terminates all threads on stop', async () => {
    const { send, stop } = startFlow({ maxThreads: 2 });
    const counter = createCounter();
    for (let count = 0; count < 5; count++) await send(['spin', counter] as never);
    await waitForIncrement(counter);
    stop();
    await vi.waitUntil(() => countLiveWorkers() === 0, 50_000);
    expect(spawned).toHaveLength(2);
  });
});
