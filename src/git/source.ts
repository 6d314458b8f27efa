import { SyncError } from "../model/errors.ts";
import type { GitObject } from "./objects.ts";

/** Commit ids by full ref name, with annotated tags peeled. */
export type Refs = ReadonlyMap<string, string>;

/** Where a repository's refs and objects come from. */
export interface Source {
  /** For messages: holds no credentials. */
  readonly label: string;
  /** Holds each of these full names that exists, and may hold others. */
  listRefs(names: readonly string[]): Promise<Refs>;
  /** The full names of all branches and tags. */
  listNames(): Promise<string[]>;
  /** Undefined if the object is not at hand. */
  read(id: string): GitObject | undefined;
  /** Gets an object of this commit, or the commit itself, that `read` did not find. */
  recover(id: string, commitId: string): Promise<GitObject>;
  close(): Promise<void>;
}

export function unsupportedFormat(label: string, format: "SHA-256 object ids" | "reftable storage"): SyncError {
  const message = `${label} uses ${format}, which Setpoint cannot read. Use a repository in Git's classic format.`;
  return new SyncError("RepoUnsupported", message);
}

export function commitNotFound(label: string, id: string): SyncError {
  return new SyncError("RefNotFound", `${label} has no commit ${id}. Check the id, or push the commit.`, {
    retry: true,
  });
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
