/** The child paths of each namespace. A namespace's path ends in a slash, and is indexed only while it has children. */
export class PathIndex {
  private readonly children = new Map<string, Set<string>>();

  add(path: string): void {
    const namespace = getParentPath(path);
    const paths = this.children.getOrInsertComputed(namespace, () => new Set());
    if (paths.size === 0 && namespace !== '/') this.add(namespace);
    paths.add(path);
  }

  /** Returns whether `path` was indexed. */
  remove(path: string): boolean {
    const namespace = getParentPath(path);
    const paths = this.children.get(namespace);
    if (!paths?.delete(path)) return false;
    if (paths.size === 0 && namespace !== '/') {
      this.children.delete(namespace);
      this.remove(namespace);
    }
    return true;
  }

  listChildren(namespace: string): string[] {
    return [...(this.children.get(namespace) ?? [])];
  }

  /** The paths of the records under `namespace`, at any depth. */
  listRecords(namespace: string): string[] {
    return this.listChildren(namespace).flatMap((path) =>
      path.endsWith('/') ? this.listRecords(path) : path,
    );
  }
}

function getParentPath(path: string): string {
  return path.slice(0, path.lastIndexOf('/', path.length - 2) + 1);
}
