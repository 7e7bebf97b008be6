import {
  CancelledError,
  DeadlockError,
  QueueFullError,
  SlotTimeoutError,
  type LimiterStats,
  type Stats,
} from 'rx-activity';
import { checkFlow, happenedBy, lawOf, laws, succeeded, WorkError, type Law } from 'rx-activity/testing';
import { pipe, tap } from 'rxjs';
import { describe, it } from 'vitest';
import {
  CHILD_ID_OFFSET,
  consumeInLoop,
  createNode,
  getId,
  getSharedRate,
  getWhenBusy,
  OPERATORS,
  options,
  sendToStartedFlow,
  type Options,
} from './combination-flows.ts';
import { isTimeoutFailure } from './policies.ts';
import { getKey, rowArbitrary, type Row } from './rows.ts';
import { faultSettings } from './settings.ts';

const isOptionError = (error: unknown) =>
  isTimeoutFailure(error) ||
  [CancelledError, DeadlockError, QueueFullError, SlotTimeoutError].some((type) => error instanceof type);

function createLaws(given: Options): Law<Row>[] {
  const { perKey, retry, dedupeMs, rate, scope } = given;
  const sharedRate = getSharedRate(given);
  const whenBusy = getWhenBusy(given);
  const key = perKey && getKey;
  const isNested = scope === 'fork' || scope === 'send';
  return [
    laws.bound(given.maxParallelTasks, { key, perKey }),
    ...(rate ? [laws.rate(rate)] : []),
    ...(perKey?.rate ? [laws.rate(perKey.rate, { key })] : []),
    ...(sharedRate ? [laws.rate(sharedRate)] : []),
    ...(key && !isNested && scope !== 'chain' && given.spawns === undefined
      ? [laws.order<Row>({ per: ({ arrival }) => key(arrival.input) })]
      : []),
    ...(given.order === 'orderedOutput' && scope === 'none' && given.spawns === undefined
      ? [laws.outputOrder()]
      : []),
    laws.quietEnd(),
    lawOf<Row>('each input settles once', function* ({ items, notes, end }) {
      for (const { index, value, runs, reports, outputs, arrival } of items) {
        const row = value as Row;
        const isNoted = (label: string) =>
          notes.some((note) => note.label === label && (note.data as { row?: Row }).row === row);
        if (runs.length > 1 + (retry?.count ?? 0) || runs.slice(0, -1).some(succeeded))
          yield `item ${index} ran too often`;
        // The sender of a duplicate receives the first result, and an outer fork emits that again.
        if (outputs.length > 1 && !(isNested && dedupeMs !== undefined))
          yield `item ${index} was emitted twice`;
        if (reports.length > 1 && !isNested) yield `item ${index} was reported twice`;
        if (runs.some(({ started }) => happenedBy(reports[0], started)) && !isNested)
          yield `item ${index} started after its report`;
        const isSuperseded = items.slice(index + 1).some((other) => other.arrival.input.key === row.key);
        // The latest record of a key is never replaced.
        const mayBeDropped =
          dedupeMs !== undefined ||
          whenBusy === 'ignore' ||
          (whenBusy !== 'queue' && (isSuperseded || scope !== 'none'));
        if (end?.how !== 'completed' || mayBeDropped || row.id >= CHILD_ID_OFFSET) continue;
        const isRejected =
          (arrival.cancelled ?? arrival.send?.rejected ?? arrival.send?.resultError) !== undefined ||
          isNoted('rejected') ||
          notes.some(({ label, data }) => label === 'cancelled' && (data as Row).id === row.id);
        if (outputs.length + reports.length === 0 && !isRejected) yield `item ${index} was lost`;
      }
    }),
    lawOf<Row>('stopOnError', function* ({ items }) {
      if (!perKey?.stopOnError || scope !== 'none' || given.commands.some(({ name }) => name === 'resetKey'))
        return;
      for (const failed of items.filter(({ reports }) => reports[0]?.error instanceof WorkError)) {
        for (const { index, arrival, runs } of items.slice(failed.index + 1)) {
          if (
            arrival.input.key === failed.arrival.input.key &&
            runs[0] &&
            happenedBy(failed.reports[0], runs[0].started)
          )
            yield `item ${index} started after item ${failed.index} had stopped its key`;
        }
      }
    }),
    lawOf<Row>('replies', function* ({ notes }) {
      for (const { data } of notes.filter(({ label }) => label === 'reply')) {
        const { row, reply } = data as { row: Row; reply: Row | undefined };
        // The outputs of a scope include those of the records that its steps have sent.
        if (scope !== 'none' && given.spawns !== undefined) continue;
        if (reply !== undefined && (dedupeMs === undefined ? reply !== row : getId(reply) !== getId(row)))
          yield `input ${row.id} got the reply of ${reply.id}`;
      }
    }),
    lawOf<Row>('deduplication', function* ({ items }) {
      // An earlier stage may reorder the duplicates, and 'switch' may drop a run while it emits, which frees its id.
      if (dedupeMs === undefined || scope === 'chain' || whenBusy === 'switch') return;
      for (const item of items) {
        for (const other of items.slice(0, item.index)) {
          const [run, otherRun] = [item.runs[0], other.runs.at(-1)];
          if (
            !run ||
            !otherRun ||
            getId(item.arrival.input) !== getId(other.arrival.input) ||
            other.outputs.length === 0
          )
            continue;
          if (
            succeeded(otherRun) &&
            other.arrival.cancelled === undefined &&
            run.started.at < otherRun.ended!.at + dedupeMs &&
            given.spawns === undefined
          )
            yield `item ${item.index} ran although it duplicates item ${other.index}`;
        }
      }
    }),
    lawOf('nothing is left', function* ({ notes, items, end }) {
      const getData = <T>(label: string) => notes.find((note) => note.label === label)?.data as T | undefined;
      for (const label of ['monitor', 'limiter']) {
        const stats = getData<Stats | LimiterStats>(label);
        if (stats && (stats.waiting !== 0 || stats.running !== 0))
          yield `the ${label} ends with ${JSON.stringify(stats)}`;
      }
      const stats = getData<Stats>('monitor');
      const isExact =
        end?.how === 'completed' && scope === 'none' && dedupeMs === undefined && given.spawns === undefined;
      if (
        stats &&
        isExact &&
        !given.batching &&
        stats.completed + stats.failed + stats.dropped !== items.length
      )
        yield `the monitor ends with ${JSON.stringify(stats)} for ${items.length} records`;
      const flow = getData<{ pendingCount: number; listInputs: () => { status: string }[] }>('started flow');
      if (flow && flow.pendingCount > 0) yield `${flow.pendingCount} sends never settled`;
      if (flow?.listInputs().some(({ status }) => status !== 'failed'))
        yield `the flow lists ${JSON.stringify(flow.listInputs())}`;
    }),
  ];
}

const settings = {
  ...faultSettings,
  input: rowArbitrary,
  given: options,
  laws: createLaws,
  mayFailWith: isOptionError,
};
const pipeSettings = { ...settings, feeds: ['push', 'pull'], cancellations: false } as const;

describe('any combination of flow control options settles every input and leaves nothing', () => {
  it('in a node that is piped or sent to', () => checkFlow(createNode, settings));

  it('between asynchronous operators and a for await loop', () =>
    checkFlow((work, kit) => {
      const { operator, loopMs } = kit.given;
      return pipe(
        OPERATORS[operator],
        createNode(work, kit),
        loopMs === undefined ? tap() : consumeInLoop(kit, loopMs),
      );
    }, pipeSettings));

  it('in a started flow whose inputs are cancelled and prioritized', () =>
    checkFlow((work, kit) => sendToStartedFlow(kit, createNode(work, kit)), pipeSettings));
});
