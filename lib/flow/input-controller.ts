import type { SchedulerLike } from 'rxjs';
import { CancelledError, formatValue } from '../core/errors.ts';
import { inputIdValidator, type InputId } from '../options/input-id.ts';
import { validateValue } from '../options/validate-options.ts';
import { priorityValidator } from '../options/validators.ts';
import type { ExternalSend, SendTarget } from './external-send.ts';
import { InputChannel } from './input-channel.ts';
import type { InputState } from './input-list.ts';

/** The members of a started flow that list its inputs and act on one of them. It is created on their first use. */
export class InputController {
  readonly channel: InputChannel;

  /** `resend` submits a failed send again, under the same id. */
  constructor(
    private readonly target: SendTarget & { resend(failedSend: ExternalSend): void },
    scheduler: SchedulerLike | undefined,
  ) {
    this.channel = new InputChannel(() => this.listInputs(), target.flow.timeSlicer, scheduler);
    target.inputs.isUsed = true;
    target.inputs.onChange = () => this.channel.scheduleEmission();
    if (target.flow.isStopped || target.flow.isDrained) this.channel.end();
  }

  listInputs(): readonly InputState[] {
    return this.target.inputs.listStates();
  }

  cancelInput(id: InputId): boolean {
    const { inputs, definition } = this.target;
    const send = this.findSend('cancelInput', id);
    if (send === undefined) return false;
    if (inputs.hasFailed(send)) inputs.remove(send);
    else
      send.cancelSend(
        new CancelledError(`${definition.name}: cancelInput cancelled the input ${formatValue(id)}`),
      );
    return true;
  }

  retryInput(id: InputId): boolean {
    const send = this.findSend('retryInput', id);
    if (send === undefined || !this.target.inputs.hasFailed(send) || send.isInputReleased) return false;
    this.target.resend(send);
    return true;
  }

  setPriority(id: InputId, priority: number): boolean {
    const send = this.findSend('setPriority', id);
    validateValue('setPriority', 'the priority', priority, priorityValidator);
    send?.setPriority(priority);
    return send !== undefined;
  }

  private findSend(methodName: string, id: InputId): ExternalSend | undefined {
    validateValue(methodName, 'the id', id, inputIdValidator);
    return this.target.inputs.find(String(id));
  }
}
