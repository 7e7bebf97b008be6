import { execFileSync, spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const PROJECT_ROOT = fileURLToPath(new URL('../..', import.meta.url));

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
}

const liveProcesses = new Set<ChildProcess>();
process.on('exit', () => liveProcesses.forEach((child) => child.kill('SIGKILL')));

/** A child process whose output is buffered, and which is killed when this process exits. */
export class ChildProcessHandle {
  readonly process: ChildProcess;
  readonly exited: Promise<Exit>;
  private readonly output = { stdout: '', stderr: '' };
  private readonly changes = new EventEmitter();
  private hasEnded = false;

  constructor(command: string, args: readonly string[], options: SpawnOptions = {}) {
    this.process = spawn(command, args, options);
    liveProcesses.add(this.process);
    for (const name of ['stdout', 'stderr'] as const) {
      this.process[name]?.setEncoding('utf8').on('data', (text: string) => {
        this.output[name] += text;
        this.changes.emit('change');
      });
    }
    this.process.on('error', (error) => (this.output.stderr += `${error.message}\n`));
    this.exited = new Promise((resolve) => {
      this.process.on('close', (code, signal) => {
        liveProcesses.delete(this.process);
        this.hasEnded = true;
        this.changes.emit('change');
        resolve({ code, signal, ...this.output });
      });
    });
  }

  /** Waits until stdout or stderr matches. Rejects, with the output, if the process ends first. */
  async waitFor(pattern: RegExp): Promise<RegExpExecArray> {
    for (;;) {
      const match = pattern.exec(this.output.stdout) ?? pattern.exec(this.output.stderr);
      if (match !== null) return match;
      if (this.hasEnded) throw this.createError(`ended before it printed ${pattern}`);
      await once(this.changes, 'change');
    }
  }

  /** Waits for exit code 0 and returns stdout. Rejects, with the output, on any other exit. */
  async waitForSuccess(): Promise<string> {
    const { code, signal, stdout } = await this.exited;
    if (code !== 0) throw this.createError(`ended with ${signal ?? code}`);
    return stdout;
  }

  kill(signal: NodeJS.Signals = 'SIGTERM'): Promise<Exit> {
    this.process.kill(signal);
    return this.exited;
  }

  private createError(description: string): Error {
    return new Error(
      `${this.process.spawnargs.join(' ')} ${description}\n${this.output.stdout}${this.output.stderr}`,
    );
  }
}

/** Runs a command and returns its stdout. Rejects unless it exits with code 0. */
export function runCommand(
  command: string,
  args: readonly string[],
  options?: SpawnOptions,
): Promise<string> {
  return new ChildProcessHandle(command, args, options).waitForSuccess();
}

/** Runs the TypeScript file at `path`, relative to the project root, in a child process. */
export function startScript(
  path: string,
  args: readonly string[] = [],
  options?: SpawnOptions,
): ChildProcessHandle {
  return new ChildProcessHandle(process.execPath, [path, ...args], { cwd: PROJECT_ROOT, ...options });
}

/** Searches `directories` and then PATH for a program. The error names `debianPackage`. */
export function findProgram(
  name: string,
  debianPackage: string,
  directories: readonly string[] = [],
): string {
  const path = [...directories, ...(process.env.PATH ?? '').split(delimiter)]
    .map((directory) => join(directory, name))
    .find((candidate) => existsSync(candidate));
  if (path !== undefined) return path;
  throw new Error(`${name} is not on PATH. On Debian or Ubuntu: sudo apt-get install ${debianPackage}`);
}

/** Returns the uid and gid of `nobody` if this process is root, and otherwise undefined. */
export function getUnprivilegedUser(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const readNobodyId = (flag: string): number =>
    Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: readNobodyId('-u'), gid: readNobodyId('-g') };
}
