/** Parses the first command-line argument. */
export function readLimit(): number {
  const [text = '10000000'] = process.argv.slice(2);
  if (/^\d{1,15}$/.test(text)) return Number(text);
  console.error(`The limit must be a non-negative integer, but it is ${JSON.stringify(text)}`);
  process.exit(2);
}
