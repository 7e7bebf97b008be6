import type { Snapshot } from './snapshot.ts';

const toMicroseconds = (ms: number): number => Math.round(ms * 1000);

// Trace viewers require thread ids that are unique across processes, and reserve 0.
const getThreadId = (slot: number, pid: number): number => (slot + 1) * 1024 + pid;

/** The Trace Event Format. A node is drawn as a process, and each of its slots as a thread. */
export function toChromeTrace(snapshot: Snapshot): string {
  return JSON.stringify({ displayTimeUnit: 'ms', traceEvents: [...createEvents(snapshot)] });
}

function* createEvents({ nodes, runs, invocations, bucketMs }: Snapshot): Iterable<object> {
  const pids = new Map(nodes.map(({ name }, index) => [name, index + 1]));
  for (const { name, waitingOverTime } of nodes) {
    const pid = pids.get(name)!;
    yield { ph: 'M', name: 'process_name', pid, args: { name } };
    for (const [index, count] of waitingOverTime.entries()) {
      if (count !== waitingOverTime[index - 1])
        yield { ph: 'C', name: 'waiting', pid, ts: toMicroseconds(index * bucketMs), args: { count } };
    }
  }
  for (const { node, slot } of new Map(runs.map((run) => [`${run.slot} ${run.node}`, run])).values()) {
    const pid = pids.get(node)!;
    yield { ph: 'M', name: 'thread_name', pid, tid: getThreadId(slot, pid), args: { name: `slot ${slot}` } };
  }
  // Invocations can overlap without nesting, which only asynchronous slices may do.
  for (const [index, { node, invocation, start, end, runs, failed, isOpen }] of invocations.entries()) {
    const pid = pids.get(node)!;
    const id2 = { local: `0x${index.toString(16)}` };
    const slice = { cat: 'invocation', name: 'invocation', id2, pid, tid: pid };
    yield { ...slice, ph: 'b', ts: toMicroseconds(start), args: { invocation, runs, failed, isOpen } };
    yield { ...slice, ph: 'e', ts: toMicroseconds(end) };
  }
  for (const { node, slot, start, end, status, arrival, partition, attempts, error } of runs) {
    const pid = pids.get(node)!;
    const name = status === 'completed' ? node : `${node} (${status})`;
    const [ts, dur] = [toMicroseconds(start), toMicroseconds(end) - toMicroseconds(start)];
    const args = { arrival, partition, attempts, error };
    yield { ph: 'X', cat: status, name, pid, tid: getThreadId(slot, pid), ts, dur, args };
  }
}
