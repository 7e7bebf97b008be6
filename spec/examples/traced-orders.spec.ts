import { expect, it } from 'vitest';
import { startScript } from '../../examples/support/processes.ts';

it('traces an order that waited for a slot under its own request', async () => {
  const output = await startScript('examples/traced-orders/main.ts').waitForSuccess();
  const trace = [
    'POST /orders',
    'orders branch',
    'stock invocation',
    'stock partition',
    'reserve figs, salt',
  ];
  expect(output).toContain(trace.map((name, depth) => `${'  '.repeat(depth)}${name}\n`).join(''));
  expect(output).toContain('rx_activity.ended (stock, completed): 4\n');
});
