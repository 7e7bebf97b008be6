export const CHUNK_BYTES = 512 * 1024;

export const getUploadUrl = (id: string): string => `/uploads/${id}`;

/** Returns the chunk indexes of a file. An empty file has one chunk, so that it needs no special case. */
export function listChunkIndexes({ size }: Blob): number[] {
  return Array.from({ length: Math.max(1, Math.ceil(size / CHUNK_BYTES)) }, (_, chunk) => chunk);
}

export function sliceChunk(file: Blob, chunk: number): Blob {
  return file.slice(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES);
}

/** Returns the indexes of the chunks that the server has already stored. */
export async function openUpload(id: string): Promise<number[]> {
  return (await sendRequest(getUploadUrl(id), { method: 'PUT' })).json() as Promise<number[]>;
}

export async function putChunk(id: string, file: Blob, chunk: number, signal: AbortSignal): Promise<void> {
  await sendRequest(`${getUploadUrl(id)}/${chunk}`, { method: 'PUT', body: sliceChunk(file, chunk), signal });
}

export async function deleteUpload(id: string): Promise<void> {
  await sendRequest(getUploadUrl(id), { method: 'DELETE' });
}

async function sendRequest(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  if (!response.ok) throw new Error(`The server responded with ${response.status}`);
  return response;
}
