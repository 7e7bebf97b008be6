// Node's streams and readline interfaces, detected by their shape so that no Node module is imported.
import type { ReadStream } from 'node:fs';
import type { Interface } from 'node:readline';
import type { Readable } from 'node:stream';
import { nodeProcess } from '../util/node-process.ts';

function isNodeStream(value: object): value is Readable {
  const { pipe, on, destroy } = value as Partial<Readable>;
  return pipe !== undefined && on !== undefined && destroy !== undefined;
}

function isReadline(
  value: object,
): value is Interface & { closed?: boolean; input?: ReadStream & { autoClose?: boolean } } {
  const { prompt, on } = value as Partial<Interface>;
  return prompt !== undefined && on !== undefined && Symbol.asyncIterator in value;
}

/** Iterating a closed interface would never end. */
export function isClosedReadline(source: object): boolean {
  return isReadline(source) && source.closed === true;
}

const lineLossByReader = /* @__PURE__ */ new WeakMap<object, boolean>();

/** Whether `source` is a readline interface whose input gave data before it had an iterator. It gets one now. */
export function hasLostLines(source: object): boolean {
  if (!isReadline(source)) return false;
  if (!lineLossByReader.has(source)) {
    const listenerCount = source.listenerCount('line');
    attachStreamListeners(source);
    const isNewIterator = source.listenerCount('line') > listenerCount;
    // The earlier input of a terminal has answered prompts.
    lineLossByReader.set(source, isNewIterator && !source.terminal && source.input?.readableDidRead === true);
  }
  return lineLossByReader.get(source)!;
}

/** Whether each iterator of `source` continues where the last one stopped. */
export function isEmitter(source: object): boolean {
  return isNodeStream(source) || isReadline(source);
}

/** Emitters produce data and errors before their first read, which may come much later. */
export function attachStreamListeners(source: object): void {
  // It drops its lines until it has its one iterator, which buffers them and pauses the input.
  if (isReadline(source)) source[Symbol.asyncIterator]();
  if (!isNodeStream(source)) return;
  // With no listener, an error would end the process. The first read throws it instead.
  source.on('error', () => {});
  // The output of a child process, which is a socket, is discarded at its exit unless it has a listener.
  if ('connecting' in source) source.on('readable', () => {});
}

/** Ends the pending read of a readline interface, which may wait for a terminal forever. Its buffered lines stay readable. */
export function stopReadingLines(source: object): void {
  if (isReadline(source) && source.closed !== true) source.close();
}

/** Resolves when a destroyed stream, or the file of a readline interface, has released its resource. */
export async function waitForEmitterClose(source: object): Promise<void> {
  const stream = isReadline(source) ? source.input : source;
  if (stream === undefined || !isNodeStream(stream) || !stream.destroyed) return;
  const streamModule = nodeProcess?.getBuiltinModule?.('node:stream');
  await streamModule?.promises.finished(stream).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ERR_STREAM_PREMATURE_CLOSE' && error.code !== 'ABORT_ERR') throw error;
  });
}

/** Does what the `return` of an emitter's iterator omits, or defers until a pending read has ended. */
export function closeEmitter(source: object): void {
  if (isNodeStream(source)) source.destroy();
  else if (isReadline(source)) {
    if (source.closed !== true) source.close();
    // A file is closed with it. A terminal or a socket may have other uses.
    if (source.input?.autoClose === true) source.input.destroy();
  }
}
