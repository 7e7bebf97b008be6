import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import sharp from 'sharp';

export interface Thumbnail {
  readonly name: string;
  readonly bytes: Buffer;
}

export async function listImages(directory: string): Promise<string[]> {
  const names = await readdir(directory);
  return names
    .filter((name) => /\.(avif|gif|jpe?g|png|tiff?|webp)$/i.test(name))
    .sort()
    .map((name) => join(directory, name));
}

/** Applies the EXIF orientation, and fits the image into a square of `size` pixels. */
export async function resize(path: string, size: number): Promise<Thumbnail> {
  const image = sharp(path).autoOrient().resize(size, size, { fit: 'inside', withoutEnlargement: true });
  return { name: basename(path), bytes: await image.toBuffer() };
}

export async function saveThumbnails(
  thumbnails: Thumbnail[],
  directory: string,
  signal: AbortSignal,
): Promise<void> {
  for (const { name, bytes } of thumbnails) await writeFile(join(directory, name), bytes, { signal });
}

/** Writes 12 sample images to `directory`, for a run without an input directory. */
export async function writeSampleImages(directory: string): Promise<string> {
  await mkdir(directory, { recursive: true });
  for (let number = 1; number <= 12; number++) {
    const svg = `<svg width="1200" height="800">
      <rect width="1200" height="800" fill="hsl(${number * 30}, 60%, 80%)"/>
      <circle cx="600" cy="400" r="${number * 30}" fill="hsl(${number * 30}, 60%, 35%)"/>
    </svg>`;
    await sharp(Buffer.from(svg)).toFile(join(directory, `sample-${number}.jpg`));
  }
  return directory;
}
