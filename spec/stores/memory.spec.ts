import { memoryStore } from '../../lib/checkpoint/memory-store.ts';
import { describeStore } from './conformance.ts';

describeStore('memoryStore', async () => {
  const store = memoryStore();
  return [store, store];
});
