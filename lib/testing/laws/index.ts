import { batches } from './batches.ts';
import { conservation } from './conservation.ts';
import { drain } from './drain.ts';
import { isolation } from './isolation.ts';
import { limiterOrder, order, outputOrder } from './order.ts';
import { provenance } from './provenance.ts';
import { quietEnd } from './quiet-end.ts';
import { rate } from './rate.ts';
import { resume } from './resume.ts';
import { bound, noIdleSlot } from './slots.ts';
import { stages } from './stages.ts';

/** The built-in laws of `checkFlow`. */
export const laws = {
  conservation,
  bound,
  noIdleSlot,
  rate,
  order,
  limiterOrder,
  outputOrder,
  batches,
  stages,
  provenance,
  drain,
  isolation,
  quietEnd,
  resume,
};
