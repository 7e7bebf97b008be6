import { CallEnvironment } from './call-environment.ts';
import type { Run } from './run.ts';
import type { CheckpointedTask } from './task-group.ts';

/** The environment of the next input that `run` passes to another node. */
export function createChildEnvironment(run: Run): CallEnvironment {
  const { identity, position } = run.owner;
  const environment = CallEnvironment.createChild(identity.definition, run.call.observer);
  environment.errorBoundary = run.errorBoundary;
  environment.transaction = run.transaction;
  environment.meta = run.meta;
  environment.parent = run.getProvenance();
  environment.id = `${environment.parent.id}/${run.sendCount++}`;
  environment.inputId = environment.priority = undefined;
  environment.partition = position.view?.partitionKey ?? environment.partition;
  if (position.checkpointedTask !== undefined)
    environment.taskGroup = environment.checkpointedTask = position.checkpointedTask;
  return environment;
}

/** The checkpointed work that `run` is a part of, if any. */
export function getCheckpointedTask(run: Run): CheckpointedTask | undefined {
  return run.owner.position.checkpointedTask ?? run.call.environment.checkpointedTask;
}
