import type { Emission } from './emission.ts';
import type { Meta } from './meta.ts';
import type { Provenance } from './provenance.ts';

/** What an output passes on to the next stage of a chain. A run is the origin of its own outputs. */
export interface OutputOrigin {
  readonly meta: Readonly<Meta>;
  /** How many ids have been derived from its own. */
  sendCount: number;
  getProvenance(): Provenance;
}

export function getOutputOrigin(emission: Emission | undefined): OutputOrigin | undefined {
  return (emission?.outputOrigin ?? emission?.emittingRun) as OutputOrigin | undefined;
}
