// node examples/resize-images/main.ts [directory] [--out directory] [--size 200] [--interleave]
import { mkdir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { bufferCount, EMPTY, from, lastValueFrom, map } from 'rxjs';
import { createTempDirectory } from '../support/temp-directory.ts';
import {
  Image,
  createInterleavedResizeImagesGraph,
  createResizeImagesGraph,
  type Services,
} from './activities.ts';
import { listImages, writeSampleImages, resize, saveThumbnails } from './images.ts';

const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      out: { type: 'string' },
      size: { type: 'string', default: '200' },
      interleave: { type: 'boolean' },
    },
  });
  const size = Number(values.size);
  if (!Number.isInteger(size) || size < 1)
    throw new Error(`--size must be a number of pixels, not ${values.size}`);
  const outputDirectory = values.out ?? createTempDirectory().path;
  await mkdir(outputDirectory, { recursive: true });
  const inputDirectory = positionals[0] ?? (await writeSampleImages(join(outputDirectory, 'originals')));
  if ((await realpath(inputDirectory)) === (await realpath(outputDirectory))) {
    throw new Error('--out is the input directory, whose images would be overwritten');
  }

  const services: Services = {
    load: () => listImages(inputDirectory),
    resize: (path) => resize(path, size),
    async save(thumbnails, signal) {
      await saveThumbnails(thumbnails, outputDirectory, signal);
      console.log(`Saved ${thumbnails.length} images in ${outputDirectory}`);
    },
    skip(path, error) {
      console.error(`Skipped ${path}: ${getErrorMessage(error)}`);
      process.exitCode = 1;
    },
  };
  const paths = await services.load();
  if (paths.length === 0) throw new Error(`There are no images in ${inputDirectory}`);

  // The interleaved activity receives the same images in uploads of five.
  const job$ = values.interleave
    ? from(paths).pipe(map(Image.of), bufferCount(5), createInterleavedResizeImagesGraph(services))
    : EMPTY.pipe(createResizeImagesGraph(services));
  await lastValueFrom(job$, { defaultValue: undefined });
}

await main().catch((error) => {
  console.error(getErrorMessage(error));
  process.exitCode = 2;
});
