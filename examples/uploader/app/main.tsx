import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { Uploader } from './uploader.tsx';

createRoot(document.querySelector('main')!).render(
  <StrictMode>
    <Uploader />
  </StrictMode>,
);
