import rxjsManifest from 'rxjs/package.json' with { type: 'json' };
import { expect, it } from 'vitest';
import manifest from '../../../package.json' with { type: 'json' };

it('runs with the oldest RxJS that the package allows', () => {
  expect(`^${rxjsManifest.version}`).toBe(manifest.peerDependencies.rxjs);
});
