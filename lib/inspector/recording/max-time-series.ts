const MAX_BUCKETS = 2048;
const MIN_BUCKET_MS = 1 / 64;

/** The smallest power-of-two bucket width for which `MAX_BUCKETS` cover `durationMs`. */
export function getBucketMs(durationMs: number): number {
  let bucketMs = MIN_BUCKET_MS;
  while (durationMs >= bucketMs * MAX_BUCKETS) bucketMs *= 2;
  return bucketMs;
}

/** The maximum value per time bucket, in bounded memory. Merges adjacent buckets when they exceed `MAX_BUCKETS`. */
export class MaxTimeSeries {
  private buckets: number[] = [];
  private bucketMs = MIN_BUCKET_MS;
  private value = 0;

  set(time: number, value: number): void {
    const { buckets } = this.extendTo(time);
    const last = buckets.length - 1;
    this.value = value;
    if (value > buckets[last]!) buckets[last] = value;
  }

  /** The buckets up to `time`, each `getBucketMs(time)` wide. */
  getBuckets(time: number): number[] {
    return [...this.extendTo(time).buckets];
  }

  private extendTo(time: number): this {
    while (time >= this.bucketMs * MAX_BUCKETS) this.mergePairs();
    while (this.buckets.length * this.bucketMs <= time) this.buckets.push(this.value);
    return this;
  }

  private mergePairs(): void {
    const { buckets } = this;
    this.buckets = Array.from({ length: Math.ceil(buckets.length / 2) }, (_, index) =>
      Math.max(buckets[2 * index]!, buckets[2 * index + 1] ?? 0),
    );
    this.bucketMs *= 2;
  }
}
