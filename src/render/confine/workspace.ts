import { rmSync } from "node:fs";
import { mkdir, mkdtemp, readdir, realpath, rm, writeFile } from "node:fs/promises";
import { hostname, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { once } from "es-toolkit";
import { messageOf, SyncError } from "../../model/errors.ts";
import { isProcessGone } from "../../model/process.ts";
import { CrowdedOut } from "./memory.ts";

/** A private folder for one render. */
export interface Workspace {
  /** Also the programs' HOME and TMPDIR. */
  readonly root: string;
  /** Stands for the repository's root. */
  readonly repo: string;
  /** Whether the same work was begun before, and stopped to leave memory for others. */
  readonly isSecondTry: boolean;
  /** Creates a file under `root`, and gives its full path. */
  write(path: string, content: Uint8Array | string): Promise<string>;
}

const PREFIX = `setpoint-render-${hostname()}-`;
const REMOVE = { recursive: true, force: true, maxRetries: 3 };
const open = new Set<string>();

/** A killed process cannot remove its folders, so the next one does. In a container that one has the same pid. */
const prepare = once(async (): Promise<void> => {
  process.once("exit", () => open.forEach((root) => rmSync(root, REMOVE)));
  for (const name of await readdir(tmpdir()).catch(() => [])) {
    const pid = name.startsWith(PREFIX) ? Number(/^(\d+)-\w{6}$/.exec(name.slice(PREFIX.length))?.[1]) : Number.NaN;
    if (pid === process.pid || (pid > 0 && isProcessGone(pid)))
      await rm(join(tmpdir(), name), REMOVE).catch(() => undefined);
  }
});

async function create(): Promise<string> {
  try {
    await prepare();
    return await mkdtemp(join(await realpath(tmpdir()), `${PREFIX}${process.pid}-`));
  } catch (error) {
    const message = `Cannot make a temporary folder (${messageOf(error)}). Set TMPDIR to a writable folder.`;
    throw new SyncError("RendererUnavailable", message, { retry: true, cause: error });
  }
}

/** `work` may be begun a second time, in a new folder: a killed program may have left half a chart in the first. */
export function withWorkspace<T>(work: (workspace: Workspace) => Promise<T>): Promise<T> {
  return inNewFolder(work, false).catch((error: unknown) => {
    if (error instanceof CrowdedOut) return inNewFolder(work, true);
    throw error;
  });
}

async function inNewFolder<T>(work: (workspace: Workspace) => Promise<T>, isSecondTry: boolean): Promise<T> {
  const root = await create();
  open.add(root);
  const write = async (path: string, content: Uint8Array | string): Promise<string> => {
    const file = join(root, path);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, content, { mode: 0o600, flag: "wx" });
    return file;
  };
  try {
    return await work({ root, repo: join(root, "repo"), isSecondTry, write });
  } finally {
    await rm(root, REMOVE);
    open.delete(root);
  }
}
