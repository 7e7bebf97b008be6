import { createFailedOutcome, type Outcome } from '../core/outcome.ts';
import { ExternalSend } from './external-send.ts';

/** One `sendRequest`. Its only promise stays pending until the input's last output is known. */
export class ExternalRequest extends ExternalSend {
  declare private branchFailure: Outcome | undefined;

  override onReturned(reply: readonly unknown[] | undefined): void {
    if (reply !== undefined) this.resolveOutput(reply.at(-1));
  }

  override recordOutput(value: unknown): void {
    this.lastOutput = value;
  }

  override takeBranchError(error: unknown): boolean {
    if (!this.isWaiting || this.branchFailure !== undefined) return false;
    this.branchFailure = createFailedOutcome(error);
    return true;
  }

  protected override settleRequest(outcome: Outcome): void {
    if (outcome.ok || outcome.isCaught) this.resolveOutput(this.getLastOutput());
    super.settleRequest(this.branchFailure ?? outcome);
  }

  private resolveOutput(value: unknown): void {
    if (this.isWaiting && this.branchFailure === undefined) this.resolveSend(value);
  }
}
