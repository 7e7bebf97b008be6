import { activity, type ActivityOptions } from 'rx-activity/graph';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import { useVirtualClock } from '../support/index.ts';
import { Int, subscribeToGraph, GraphRecorder } from './scenarios/graph-recorder.ts';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

const createTimerGraph = (recorder: GraphRecorder, delayMs: number, options?: ActivityOptions) =>
  activity(
    'g',
    (a) => a.inputPin(Int, (n) => n.flow('timer')).timeEvent('timer', delayMs, recorder.recordFiring),
    options,
  );

describe('a time event', () => {
  it.each([HOUR_MS, -HOUR_MS])('keeps its rate when the system time changes by %i ms', async (changeMs) => {
    const clock = useVirtualClock();
    const recorder = new GraphRecorder();
    await subscribeToGraph(activity('g', (a) => a.timeEvent('tick', 1000, recorder.recordFiring)));
    await clock.advance(500);
    vi.setSystemTime(Date.now() + changeMs);
    await clock.advance(2499);
    expect(recorder.countFirings('tick')).toBe(2);
    await clock.advance(1);
    expect(recorder.countFirings('tick')).toBe(3);
  });

  it('honours a delay above 24.8 days, across a restart and a change of the system time', async () => {
    const clock = useVirtualClock();
    const [store, recorder] = [new RecordingStore(), new GraphRecorder()];
    const createGraph = () =>
      createTimerGraph(recorder, 90 * DAY_MS, { checkpoint: store.createCheckpoint('live') });
    const first = await subscribeToGraph(createGraph());
    await first.sendValues(1);
    await clock.advance(30 * DAY_MS);
    await stopWhenIdle(first);
    await clock.advance(DAY_MS);
    await subscribeToGraph(createGraph());
    vi.setSystemTime(Date.now() + 100 * DAY_MS);
    await clock.advance(59 * DAY_MS - 1);
    expect(recorder.countFirings('timer')).toBe(0);
    await clock.advance(1);
    expect(recorder.countFirings('timer')).toBe(1);
  });

  it('stores its deadline as wall time', async () => {
    const now = vi.spyOn(Date, 'now').mockReturnValue(1_800_000_000_000);
    onTestFinished(() => now.mockRestore());
    const store = new RecordingStore();
    await (
      await subscribeToGraph(
        createTimerGraph(new GraphRecorder(), DAY_MS, { checkpoint: store.createCheckpoint('live') }),
      )
    ).sendValues(1);
    const dueAt = Number(/"dueAt":(\d+)/.exec(Object.values(store.records).join())?.[1]);
    expect(Math.round((dueAt - Date.now()) / HOUR_MS)).toBe(24);
  });
});
