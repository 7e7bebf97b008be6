import { activity, outputPin, token, type ContainerBuilder } from 'rx-activity/graph';
import type { Thumbnail } from './images.ts';

/** The path of an image file. */
export const Image = token<string>('Image');
export const Resized = token<Thumbnail>('Resized');

export interface Services {
  readonly load: () => Promise<string[]>;
  readonly resize: (path: string) => Promise<Thumbnail>;
  readonly save: (thumbnails: Thumbnail[], signal: AbortSignal) => Promise<void>;
  /** Called for an image that could not be resized. The other images are still processed. */
  readonly skip: (path: string, error: unknown) => void;
}

/** Builds the body of the parallel node, which runs once for each image. */
const buildResizeBody = (body: ContainerBuilder, { resize, skip }: Pick<Services, 'resize' | 'skip'>) =>
  body
    .inputPin(Image, (n) => n.flow('Resize one'))
    .action(
      'Resize one',
      async (c) => c.output(Resized, await resize(c.tokens(Image)[0]!)),
      (n) => n.flow(Resized, outputPin(Resized)).catch((error, c) => skip(c.tokens(Image)[0]!, error)),
    )
    .outputPin(Resized)
    .flow(Resized, 'Save');

/** Loads the images, resizes them concurrently, and saves the results together. */
export const createResizeImagesGraph = (services: Services) =>
  activity('Resize images', (a) =>
    a
      .initial((n) => n.controlFlow('Load images'))
      .action(
        'Load images',
        async (c) => c.outputRange(Image, await services.load()),
        (n) => n.flow(Image, 'Resize'),
      )
      .parallel('Resize', Image, (b) => buildResizeBody(b, services))
      .action('Save', (c) => services.save(c.tokens(Resized), c.signal)),
  );

/** Accepts uploads of images. Uploads that arrive during an invocation share its four slots and its save. */
export const createInterleavedResizeImagesGraph = (services: Omit<Services, 'load'>) =>
  activity('Resize images, interleaved', (a) =>
    a
      .inputPin(Image, (n) => n.flow('Resize'))
      .parallel('Resize', Image, (b) => buildResizeBody(b.interleave(), services), { maxConcurrency: 4 })
      .action('Save', (c) => services.save(c.tokens(Resized), c.signal)),
  );
