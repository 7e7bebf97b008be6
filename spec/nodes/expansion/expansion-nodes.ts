import { iterative, parallel } from 'rx-activity';

/** The expansion nodes. They differ only in the number of concurrent partitions. */
export const EXPANSION_NODES: [string, typeof iterative][] = [
  ['parallel', parallel],
  ['iterative', iterative],
];
