// The graph workloads as XState machines, in which each step is a promise actor.
import {
  assign,
  createActor,
  enqueueActions,
  fromPromise,
  setup,
  toPromise,
  type AnyStateMachine,
} from 'xstate';
import type { GraphWorkloads, PreparedRun, Step } from './graph-workloads.ts';
import { createIntegers } from './workloads.ts';

const createMachineSetup = (step: Step) =>
  setup({
    types: { context: {} as { value: number; done: number } },
    actors: { step: fromPromise(({ input }: { input: number }) => step(input)) },
    actions: {
      keep: assign(({ event }) => ({ value: event.output as number })),
      add: assign(({ context, event }) => ({
        value: context.value + (event.output as number),
        done: context.done + 1,
      })),
    },
  });

const context = { value: 0, done: 0 };
const end = { type: 'final' } as const;
const output = ({ context: { value } }: { context: typeof context }): number => value;

const prepareRun =
  (machine: AnyStateMachine): PreparedRun =>
  () =>
    toPromise(createActor(machine).start()) as Promise<number>;

export const xState: GraphWorkloads = {
  chain(size, step) {
    const createStepState = (index: number) =>
      ({
        invoke: { src: 'step', input: output, onDone: { target: `n${index + 1}`, actions: 'keep' } },
      }) as const;
    const states = Object.fromEntries(
      createIntegers(size).map((index) => [`n${index}`, createStepState(index)]),
    );
    return prepareRun(
      createMachineSetup(step).createMachine({
        context,
        initial: 'n0',
        states: { ...states, [`n${size}`]: end },
        output,
      }),
    );
  },

  // One state that invokes all actors is much faster than a parallel state with one region per actor.
  fanOut(size, step) {
    const invoke = createIntegers(size).map(
      () => ({ src: 'step', input: 0, onDone: { actions: 'add' } }) as const,
    );
    return prepareRun(
      createMachineSetup(step).createMachine({
        context,
        initial: 'busy',
        states: {
          busy: { invoke, always: { guard: ({ context: { done } }) => done === size, target: 'end' } },
          end,
        },
        output,
      }),
    );
  },

  map(size, step) {
    return prepareRun(
      createMachineSetup(step).createMachine({
        context,
        initial: 'busy',
        states: {
          busy: {
            entry: enqueueActions(({ enqueue }) => {
              for (const input of createIntegers(size))
                enqueue.spawnChild('step', { input, id: `n${input}` });
            }),
            on: { 'xstate.done.actor.*': { actions: 'add' } },
            always: { guard: ({ context: { done } }) => done === size, target: 'end' },
          },
          end,
        },
        output,
      }),
    );
  },
};
