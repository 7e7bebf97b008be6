import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { of } from 'rxjs';
import sharp from 'sharp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Image, createInterleavedResizeImagesGraph } from '../../examples/resize-images/activities.ts';
import { startScript } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { collectValues, ManualStep, throwValue } from '../support/index.ts';

function createTestDirectory(): string {
  const { path, remove } = createTempDirectory();
  onTestFinished(remove);
  return path;
}

const runExample = (...args: string[]) => startScript('examples/resize-images/main.ts', args).exited;
const createImage = () => sharp({ create: { width: 400, height: 100, channels: 3, background: 'teal' } });

async function readImageFormats(path: string): Promise<Record<string, string>> {
  const formats: Record<string, string> = {};
  for (const name of readdirSync(path).filter((entry) => entry.includes('.'))) {
    const { format, width, height } = await sharp(join(path, name)).metadata();
    formats[name] = `${format} ${width}x${height}`;
  }
  return formats;
}

describe('the image resizing example', () => {
  it.for([[], ['--interleave']])('resizes its sample images and saves them once, with %j', async (flags) => {
    const outputDirectory = createTestDirectory();
    expect(await runExample('--out', outputDirectory, '--size', '60', ...flags)).toMatchObject({
      code: 0,
      stdout: `Saved 12 images in ${outputDirectory}\n`,
    });
    expect(Object.values(await readImageFormats(outputDirectory))).toEqual(Array(12).fill('jpeg 60x40'));
  });

  it('resizes the input images, applies their EXIF orientation, and reports a corrupt file', async () => {
    const [inputDirectory, outputDirectory] = [createTestDirectory(), createTestDirectory()];
    await createImage().toFile(join(inputDirectory, 'wide.png'));
    await createImage().withMetadata({ orientation: 6 }).toFile(join(inputDirectory, 'turned.JPG'));
    writeFileSync(join(inputDirectory, 'broken.png'), 'not a picture');
    writeFileSync(join(inputDirectory, 'notes.txt'), 'not meant to be one');
    const { code, stderr } = await runExample(inputDirectory, '--out', outputDirectory);
    expect(stderr).toMatch(/^Skipped .*broken\.png: .+\n$/);
    expect(code).toBe(1);
    expect(await readImageFormats(outputDirectory)).toEqual({
      'wide.png': 'png 200x50',
      'turned.JPG': 'jpeg 50x200',
    });
  });

  it('rejects an output directory that is the input directory', async () => {
    const inputDirectory = createTestDirectory();
    await createImage().toFile(join(inputDirectory, 'wide.png'));
    const before = readFileSync(join(inputDirectory, 'wide.png'));
    const { code, stderr } = await runExample(inputDirectory, '--out', `${inputDirectory}/.`);
    expect([code, stderr]).toEqual([2, '--out is the input directory, whose images would be overwritten\n']);
    expect(readFileSync(join(inputDirectory, 'wide.png'))).toEqual(before);
  });

  it('shares the four slots and the save action with a later upload', async () => {
    const resizing = new ManualStep<string, void>();
    const saved: string[][] = [];
    const graph = createInterleavedResizeImagesGraph({
      resize: async (path) => ({ name: await resizing.step(path), bytes: Buffer.of() }),
      save: async (thumbnails) => void saved.push(thumbnails.map(({ name }) => name)),
      skip: (_, error) => throwValue(error),
    });
    const ended = collectValues(of([...'abc'].map(Image.of), [...'def'].map(Image.of)).pipe(graph));
    await resizing.finish(...'dcbafe');
    await ended;
    expect([resizing.peak, saved]).toEqual([4, [[...'abcdef']]]);
  });
});
