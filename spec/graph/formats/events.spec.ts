import { start } from 'rx-activity';
import { activity, event, fromJSON, registryOf, toJSON, UnmatchedEventError } from 'rx-activity/graph';
import { expect, it, onTestFinished, vi } from 'vitest';

it('keeps the whenUnmatched behaviour of each event after a round trip through JSON', async () => {
  const Heartbeat = event('Heartbeat', { whenUnmatched: 'ignore' });
  const Approved = event('Approved');
  const onHeartbeat = vi.fn();
  const graph = activity('Job', (a) =>
    a
      .initial((n) => n.controlFlow('heartbeat').controlFlow('approval'))
      .acceptEvent('heartbeat', [Heartbeat], onHeartbeat)
      .acceptEvent('approval', [Approved])
      .acceptEvent('shutdown', [event('Shutdown')]),
  );
  const { send, stop } = start(fromJSON(JSON.stringify(toJSON(graph)), registryOf(graph)));
  onTestFinished(stop);

  await send(Heartbeat.of());
  await send(Approved.of());
  await send(Heartbeat.of());
  await expect(send(Approved.of())).rejects.toBeInstanceOf(UnmatchedEventError);
  expect(onHeartbeat).toHaveBeenCalledOnce();
});
