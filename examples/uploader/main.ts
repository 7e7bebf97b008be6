// Serves the page with Vite, and accepts its uploads on the same loopback port.
import { join } from 'node:path';
import { createServer, type Plugin } from 'vite';
import { LOOPBACK } from '../support/ports.ts';
import { PROJECT_ROOT } from '../support/processes.ts';
import { createUploadApi } from './upload-api.ts';

const cacheDirectory = join(PROJECT_ROOT, '.cache');
const {
  PORT = '5173',
  UPLOAD_FOLDER = join(cacheDirectory, 'uploads'),
  UPLOAD_DELAY_MS = '300',
} = process.env;

const uploads: Plugin = {
  name: 'uploads',
  configureServer({ middlewares }) {
    middlewares.use('/uploads', createUploadApi(UPLOAD_FOLDER, Number(UPLOAD_DELAY_MS)));
  },
};

const server = await createServer({
  root: import.meta.dirname,
  cacheDir: join(cacheDirectory, 'uploader'),
  resolve: { tsconfigPaths: true },
  server: { host: LOOPBACK, port: Number(PORT) },
  plugins: [uploads],
});
await server.listen();
console.log(`Open ${server.resolvedUrls!.local[0]} in a browser.`);
