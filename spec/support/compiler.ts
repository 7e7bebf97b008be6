import { join, relative } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../examples/support/processes.ts';

/** Compiles `files` with the project's compiler options. Node only, so index.ts does not export it. */
export function compileFiles(files: readonly string[], overrides: ts.CompilerOptions = {}): ts.Program {
  const read = ts.readConfigFile(join(PROJECT_ROOT, 'tsconfig.json'), (path) => ts.sys.readFile(path));
  const { options } = ts.parseJsonConfigFileContent(read.config, ts.sys, PROJECT_ROOT);
  return ts.createProgram(files, { ...options, ...overrides });
}

/** The errors in one file of `program`, each as `label:line: message`. */
export function getTypeErrors(
  program: ts.Program,
  path: string,
  label = relative(PROJECT_ROOT, path),
): string[] {
  const file = program.getSourceFile(path)!;
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
    const { line } = file.getLineAndCharacterOfPosition(error.start ?? 0);
    return `${label}:${line + 1}: ${ts.flattenDiagnosticMessageText(error.messageText, '\n')}`;
  });
}
