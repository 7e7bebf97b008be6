/** The latency may reach this multiple of the baseline before the gradient falls below 1. */
const TOLERANCE = 1.5;
/** A smaller increase of the latency is taken for timer and event loop jitter. */
const SLACK_MS = 2;
const MIN_SAMPLE_COUNT = 16;
/** The half-width of the confidence interval of a mean latency, in standard errors. */
const CONFIDENCE_FACTOR = 3;
/** The weight of the newest window in the moving average of the variance. */
const VARIANCE_WEIGHT = 0.1;
/** Two mean latencies count as equal if they differ by less than this share. */
const EQUALITY_SHARE = 0.25;

/** Compares the mean latency of each window of samples with the baseline, which is the latency without a queue. */
export class LatencyGradient {
  /** Whether the last window was slower than the baseline by more than its noise. */
  isAboveBaseline = false;
  /** The lowest upper confidence bound of a mean so far. */
  private baselineMs = Infinity;
  private averageVariance = 0;
  /** The first of the consecutive slow windows that have had the current latency. */
  private firstSlowWindow: { readonly meanMs: number; readonly limit: number } | undefined = undefined;
  private sampleCount = 0;
  private latencySum = 0;
  private latencySquareSum = 0;

  constructor(private readonly minLimit: number) {}

  addSample(latencyMs: number): void {
    this.sampleCount++;
    this.latencySum += latencyMs;
    this.latencySquareSum += latencyMs * latencyMs;
  }

  clearSamples(): void {
    this.sampleCount = this.latencySum = this.latencySquareSum = 0;
  }

  /** Ends the window if it has enough samples. The result is the tolerated latency over the measured one, at most 1. */
  takeGradient(limit: number): number {
    const { sampleCount } = this;
    if (sampleCount < MIN_SAMPLE_COUNT) return 1;
    const meanMs = this.latencySum / sampleCount;
    const variance = Math.max(0, this.latencySquareSum / sampleCount - meanMs * meanMs);
    const getMarginMs = (value: number): number => CONFIDENCE_FACTOR * Math.sqrt(value / (sampleCount - 1));
    this.clearSamples();
    // A window that has only fast calls by chance has a low variance too, and must not become the baseline.
    this.averageVariance += VARIANCE_WEIGHT * (variance - this.averageVariance);
    const upperBoundMs = meanMs + getMarginMs(Math.max(variance, this.averageVariance));
    const lowerBoundMs = meanMs - getMarginMs(variance) - SLACK_MS;
    const isSlow = lowerBoundMs > this.baselineMs * TOLERANCE;
    if (!isSlow) this.firstSlowWindow = undefined;
    if (upperBoundMs < this.baselineMs || (isSlow && this.checkBaselineShift(meanMs, limit)))
      this.baselineMs = upperBoundMs;
    this.isAboveBaseline = lowerBoundMs > this.baselineMs;
    return this.isAboveBaseline ? Math.min(1, (this.baselineMs * TOLERANCE) / lowerBoundMs) : 1;
  }

  /** The delay of a queue falls with the limit. If the latency does not, the service itself has become slower. */
  private checkBaselineShift(meanMs: number, limit: number): boolean {
    const first = this.firstSlowWindow;
    if (first === undefined || Math.abs(meanMs - first.meanMs) > first.meanMs * EQUALITY_SHARE)
      this.firstSlowWindow = { meanMs, limit };
    return limit === this.minLimit || limit * 3 <= this.firstSlowWindow!.limit;
  }
}
