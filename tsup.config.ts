import { defineConfig } from 'tsup';
import manifest from './package.json' with { type: 'json' };

const subpaths = Object.keys(manifest.exports).flatMap((path) => /^\.\/(\w+)$/.exec(path)?.[1] ?? []);

/** Maps each public entry point's name to its `index` file under `directory`. */
export function getEntryPoints(directory: string, extension: string): Record<string, string> {
  return {
    index: `${directory}/index${extension}`,
    ...Object.fromEntries(subpaths.map((name) => [name, `${directory}/${name}/index${extension}`])),
  };
}

// JavaScript only. build.ts adds the declarations.
export default defineConfig({
  entry: { ...getEntryPoints('lib', '.ts'), 'threads-worker': 'lib/threads/threads-worker.ts' },
  // Entries share one copy of the runtime.
  splitting: true,
  format: 'esm',
  platform: 'neutral',
  target: 'es2025',
  // node:sqlite has no name without the prefix.
  removeNodeProtocol: false,
  external: [/^node:/],
  sourcemap: true,
  clean: true,
});
