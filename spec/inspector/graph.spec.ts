import { createMonitor } from 'rx-activity';
import { activity, outputPin, token } from 'rx-activity/graph';
import { inspect } from 'rx-activity/inspector';
import { of } from 'rxjs';
import { expect, it } from 'vitest';
import { collectValues, createRange } from '../support/index.ts';

const Amount = token<number>('Amount');

it("counts a graph's firings, the tokens on each flow, and those left stranded", async () => {
  const [monitor, partitions] = [createMonitor(), createMonitor()];
  const { snapshot, toHtml } = inspect([monitor, partitions]);
  const graph = activity(
    'payments',
    (a) =>
      a
        .inputPin(Amount, (n) => n.flow('sort'))
        .decision('sort', Amount, (n) =>
          n.flow('<review>', { guard: (amount) => amount > 7, weight: 5 }).elseFlow('pay'),
        )
        .action('<review>', () => {})
        .iterative(
          'pay',
          Amount,
          (b) =>
            b
              .inputPin(Amount, (n) => n.flow('transfer'))
              .action(
                'transfer',
                (c) => c.forward(Amount),
                (n) => n.flow(Amount, outputPin(Amount)),
              )
              .outputPin(Amount)
              .controlFlow('notify'),
          { chunkSize: 3, monitor: partitions },
        )
        .action('notify', () => {}),
    { monitor, errorLog: () => {} },
  );
  await collectValues(of(createRange(1, 10).map(Amount.of)).pipe(graph));

  const { nodes, flows, invocations } = snapshot();
  expect(Object.fromEntries(nodes.map((node) => [node.name, node]))).toMatchObject({
    sort: { firings: 1 },
    '<review>': { firings: 0, stranded: 3 },
    pay: { firings: 1, completed: 3 },
    transfer: { firings: 3, completed: 3 },
    notify: { firings: 1, completed: 1 },
  });
  expect(flows).toContainEqual({ from: 'sort', to: 'pay', token: 'Amount', count: 7 });
  expect(flows).toContainEqual({ from: 'pay', to: 'notify', token: undefined, count: 1 });
  expect(flows.filter(({ to }) => to === 'transfer')).toMatchObject([{ count: 7 }]);
  expect(flows.filter(({ from }) => from === 'transfer')).toMatchObject([{ count: 7 }]);
  expect(invocations.filter(({ node }) => node === 'pay')).toMatchObject([{ runs: 3 }]);
  expect(toHtml()).toContain(
    '<td class="text">sort</td><td class="text">pay</td><td class="text">Amount</td>',
  );
  expect(toHtml()).not.toContain('<review>');
});
