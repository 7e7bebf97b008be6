import { fork } from 'rx-activity';
import { checkFlow, laws } from 'rx-activity/testing';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';

const TIME = 'ms';

export default defineSuite('The testing kit', [
  defineRow({
    name: 'check-flow/1000',
    title: 'A first `checkFlow` of a fork against three laws, 1,000 generated runs',
    size: 1000,
    rankBy: TIME,
    setUp: (size) => size,
    expected: (size) => size,
    contenders: {
      async [OURS](runs, meter) {
        let checkedCount = 0;
        const countingLaw = { name: 'counting', check: () => void checkedCount++ };
        const startTime = performance.now();
        await checkFlow((work) => fork(work, { maxParallelTasks: 3 }), {
          laws: [laws.conservation(), laws.bound(3), laws.noIdleSlot(3), countingLaw],
          seed: 11,
          runs,
        });
        meter.record(TIME, performance.now() - startTime);
        return checkedCount;
      },
    },
    targets: [{ atMost: 1000 }],
  }),
]);
