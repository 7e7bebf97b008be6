export interface Handle {
  readonly id: number;
}

/** A minimal database for `transaction` that logs each begin, commit and rollback. */
export class RecordingDatabase {
  readonly log: string[] = [];
  beforeCommit: (handle: Handle) => unknown = () => {};
  private transactionCount = 0;

  async transaction<T>(work: (handle: Handle) => Promise<T>): Promise<T> {
    const handle = { id: ++this.transactionCount };
    this.log.push(`begin ${handle.id}`);
    try {
      const result = await work(handle);
      await this.beforeCommit(handle);
      this.log.push(`commit ${handle.id}`);
      return result;
    } catch (error) {
      this.log.push(`rollback ${handle.id}`);
      throw error;
    }
  }
}
