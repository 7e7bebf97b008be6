import { relative, resolve } from 'node:path';
import ts from 'typescript';

const MAX_TYPE_CYCLE_SIZE = 8;

/** The relative imports and re-exports of `sourceFile`. `import { type A }` still loads its module. */
function listImports(sourceFile) {
  return sourceFile.statements
    .filter((node) => ts.isImportDeclaration(node) || ts.isExportDeclaration(node))
    .filter(({ moduleSpecifier }) => moduleSpecifier?.text.startsWith('.'))
    .map((node) => ({
      path: resolve(sourceFile.fileName, '..', node.moduleSpecifier.text),
      isTypeOnly: ts.isTypeOnlyImportOrExportDeclaration(node.importClause ?? node) || node.isTypeOnly,
    }));
}

/** The strongly connected component of `path`, or an empty array if no chain of imports leads back to it. */
function findCycle(path, listDependencies) {
  const findReachable = (start) => {
    const reached = new Set(listDependencies(start));
    for (const file of reached) for (const dependency of listDependencies(file)) reached.add(dependency);
    return reached;
  };
  const reachable = findReachable(path);
  return reachable.has(path) ? [...reachable].filter((file) => findReachable(file).has(path)) : [];
}

/** Rejects every cycle of value imports, and cycles that include type imports above `MAX_TYPE_CYCLE_SIZE` files. */
export const importCyclesRule = {
  meta: { type: 'problem', schema: [] },
  create: (context) => ({
    Program(node) {
      const { program } = context.sourceCode.parserServices;
      const importsByPath = new Map();
      const getImports = (path) =>
        importsByPath.getOrInsertComputed(path, () => {
          const sourceFile = program.getSourceFile(path);
          return sourceFile === undefined ? [] : listImports(sourceFile);
        });
      for (const [kind, maxSize] of [
        ['value', 0],
        ['type', MAX_TYPE_CYCLE_SIZE],
      ]) {
        const cycle = findCycle(context.filename, (file) =>
          getImports(file).flatMap(({ path, isTypeOnly }) => (isTypeOnly && kind === 'value' ? [] : path)),
        );
        if (cycle.length <= maxSize) continue;
        const names = cycle.map((path) => relative(context.cwd, path)).join(', ');
        context.report({
          node,
          message: `Cycle of ${kind} imports (at most ${maxSize} files allowed): ${names}`,
        });
      }
    },
  }),
};
