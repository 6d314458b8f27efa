import { stringify } from "yaml";
import { run } from "./processes.ts";

/** No setting of the user or the machine (hooks, signing, URL rewrites, proxies) reaches git. */
export const gitEnv = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_TERMINAL_PROMPT: "0",
  GIT_AUTHOR_NAME: "Setpoint harness",
  GIT_AUTHOR_EMAIL: "harness@example.invalid",
  GIT_COMMITTER_NAME: "Setpoint harness",
  GIT_COMMITTER_EMAIL: "harness@example.invalid",
};

const MODE = Symbol("mode");
const SUBMODULE_MODE = "160000";

export const symlink = (target: string) => ({ [MODE]: "120000", target });
export const submodule = (commit: string) => ({ [MODE]: SUBMODULE_MODE, target: commit });

/** By path: text, bytes, one object, several documents, `symlink()`, `submodule()`, or null to delete a file or folder. */
export type Changes = Record<string, string | Uint8Array | object | null>;

export const toYaml = (value: object) =>
  [value]
    .flat()
    .map((document) => stringify(document, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
    .join("---\n");

const data = (content: string | Uint8Array) => [`data ${Buffer.byteLength(content)}\n`, content, "\n"];
const quote = (path: string) =>
  `"${path.replace(/["\\]|\p{Cc}/gu, (char) => Array.from(Buffer.from(char), octal).join(""))}"`;
const octal = (byte: number) => `\\${byte.toString(8).padStart(3, "0")}`;

function fileCommand(path: string, content: Changes[string]) {
  const inline = (bytes: string | Uint8Array, mode = "100644") => [`M ${mode} inline ${quote(path)}\n`, ...data(bytes)];
  if (content === null) return [`D ${quote(path)}\n`];
  if (typeof content === "string" || content instanceof Uint8Array) return inline(content);
  if (!(MODE in content)) return inline(path.endsWith(".json") ? JSON.stringify(content, null, 2) : toYaml(content));
  const { [MODE]: mode, target } = content as ReturnType<typeof symlink>;
  return mode === SUBMODULE_MODE ? [`M ${mode} ${target} ${quote(path)}\n`] : inline(target, mode);
}

function commitCommands(changes: Changes, message: string, branch: string, parent: string) {
  const now = Math.floor(Date.now() / 1000);
  return [
    `commit refs/heads/${branch}\nmark :1\n`,
    `committer ${gitEnv.GIT_COMMITTER_NAME} <${gitEnv.GIT_COMMITTER_EMAIL}> ${now} +0000\n`,
    ...data(message),
    parent && `from ${parent}\n`,
    ...Object.entries(changes).flatMap(([path, content]) => fileCommand(path, content)),
    "\n",
  ];
}

/** A bare repository whose HEAD is `main`. */
export async function initRepo(dir: string, url: string) {
  await run("git", ["init", "--bare", "--template=", "--initial-branch=main", dir], { env: gitEnv });
  const git = (...args: string[]) => run("git", args, { cwd: dir, env: gitEnv });
  const tip = (branch: string) => git("for-each-ref", "--format=%(objectname)", `refs/heads/${branch}`);

  async function commitAll(commits: Changes[], message = "Change the manifests", branch = "main") {
    const parent = (await tip(branch)) || (await tip("main"));
    const commands = commits.flatMap((changes, index) => commitCommands(changes, message, branch, index ? "" : parent));
    const stdin = Buffer.concat([...commands, "get-mark :1\n"].map((part) => Buffer.from(part)));
    return run("git", ["fast-import", "--quiet"], { cwd: dir, env: gitEnv, stdin });
  }

  return {
    url,
    dir,
    git,
    /** Makes a long history in one go, and gives the last commit's id. */
    commitAll,
    /** Commits on top of the branch (a new one starts from `main`), and gives the commit's id. */
    commit: (changes: Changes, message?: string, branch?: string) => commitAll([changes], message, branch),
  };
}

export type Repo = Awaited<ReturnType<typeof initRepo>>;
