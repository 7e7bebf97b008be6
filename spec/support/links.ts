import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const readProse = (path: string) => readFileSync(path, 'utf8').replace(/^ *```[^]*?^ *```/gm, '');

/** Returns the relative targets of the links and images in `page`. */
export function listLinks(root: string, page: string): string[] {
  const text = readProse(join(root, page)).replace(/`.*?`/g, '');
  return [...text.matchAll(/\]\((?!\w+:)([^)\s]+)\)/g)].map(([, target]) => target!);
}

function listAnchors(path: string): string[] {
  const headings = [...readProse(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading!.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

export function findBrokenLinks(root: string, page: string): string[] {
  return listLinks(root, page).filter((link) => {
    const [file, anchor] = link.split('#');
    const path = file ? join(root, dirname(page), file) : join(root, page);
    return !existsSync(path) || (anchor !== undefined && !listAnchors(path).includes(anchor));
  });
}
