import { createServer, type Server } from 'node:http';

export const UNIT_PRICE = 250;
export const STOCK = 1000;

/** Simulates a slow third-party API. Responds with 500 for a quantity above `STOCK`. */
export function createPricingService(delayMs: number): Server {
  return createServer((request, response) => {
    const quantity = Number(new URLSearchParams(request.url?.split('?')[1]).get('quantity'));
    setTimeout(() => {
      if (quantity > STOCK) response.writeHead(500).end();
      else response.end(String(quantity * UNIT_PRICE));
    }, delayMs);
  });
}
