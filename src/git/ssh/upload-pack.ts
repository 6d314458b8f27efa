import { promisify } from "node:util";
import type { Client, ClientChannel, ExecOptions } from "ssh2";
import { SyncError } from "../../model/errors.ts";
import { FLUSH, type Headers } from "../transport.ts";
import type { SshAddress } from "../url.ts";

const MOST_COMPLAINT_CHARS = 2000;

const withoutEnv = new WeakSet<SshAddress>();

/** The path is quoted as Git quotes it, which is the one form that both a shell and `git-shell` take. */
export async function startUploadPack(client: Client, address: SshAddress, headers: Headers): Promise<ClientChannel> {
  const command = `git-upload-pack '${address.path.replaceAll(/['!]/g, "'\\$&'")}'`;
  const exec = promisify<string, ExecOptions, ClientChannel>((...call) => client.exec(...call));
  const version = Object.entries(headers).find(([name]) => name.toLowerCase() === "git-protocol")?.[1];
  if (!version || withoutEnv.has(address)) return exec(command, {});
  return exec(command, { env: { GIT_PROTOCOL: version } }).catch((error: unknown) => {
    if (isSessionRefused(error)) throw error;
    // A server that refuses the variable answers in version 0.
    withoutEnv.add(address);
    return exec(command, {});
  });
}

export function isSessionRefused(error: unknown): boolean {
  return error instanceof Error && !(error instanceof SyncError) && "reason" in error;
}

export function complaintOf({ stderr }: ClientChannel): Promise<string> {
  let text = "";
  stderr.on("data", (chunk: Buffer) => (text = (text + chunk.toString()).slice(0, MOST_COMPLAINT_CHARS)));
  return new Promise((resolve) => void stderr.on("end", () => resolve(text.trim().replaceAll(/\s+/g, " "))));
}

/** Over SSH every answer starts with the advertisement again. */
export function endOfAdvertisement(output: Buffer): number {
  for (let at = 0, length; (length = Number.parseInt(output.toString("latin1", at, at + 4), 16)) >= 0; at += length)
    if (length === 0) return at + FLUSH.length;
  return 0;
}
