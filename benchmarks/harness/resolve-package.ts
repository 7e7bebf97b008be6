// Importing this module makes `rx-activity` resolve to a built package. benchmarks/ has a package.json of its
// own, so Node's self-reference does not apply here.
import { registerHooks } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { PROJECT_ROOT } from '../../examples/support/processes.ts';

const packageDirectory = process.env.BENCHMARK_PACKAGE_DIRECTORY ?? PROJECT_ROOT;
const manifestUrl = pathToFileURL(join(packageDirectory, 'package.json')).href;

registerHooks({
  resolve(specifier, context, nextResolve) {
    const [packageName] = specifier.split('/');
    if (packageName === 'rx-activity') return nextResolve(specifier, { ...context, parentURL: manifestUrl });
    // A baseline in another directory must share the cases' copy of RxJS.
    if (packageName === 'rxjs') return nextResolve(specifier, { ...context, parentURL: import.meta.url });
    return nextResolve(specifier, context);
  },
});
