class MultipleOutputs {
  constructor(readonly values: unknown[]) {}
}

/** Collects outputs in any order, and returns them in the order of their inputs. */
export class OutputAggregator {
  // Sparse: an input with no output has no element.
  private readonly outputsByIndex: unknown[] = [];
  private multipleOutputCount = 0;

  add(index: number, value: unknown): void {
    const { outputsByIndex } = this;
    const existing = index < outputsByIndex.length ? outputsByIndex[index] : undefined;
    if (existing === undefined) outputsByIndex[index] = value;
    else if (existing instanceof MultipleOutputs) existing.values.push(value);
    else {
      outputsByIndex[index] = new MultipleOutputs([existing, value]);
      this.multipleOutputCount++;
    }
  }

  discard(startIndex: number, endIndex: number): void {
    this.outputsByIndex.fill(undefined, startIndex, endIndex);
  }

  toArray(startIndex = 0, endIndex = Infinity): unknown[] {
    const outputs = this.outputsByIndex.slice(startIndex, endIndex);
    if (this.multipleOutputCount === 0 && !outputs.includes(undefined)) return outputs;
    const values: unknown[] = [];
    for (const output of outputs) {
      if (output instanceof MultipleOutputs) for (const value of output.values) values.push(value);
      else if (output !== undefined) values.push(output);
    }
    return values;
  }
}
