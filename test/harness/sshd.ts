import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { isRoot } from "./installers.ts";
import { run, scratchDir, spawnOwned } from "./processes.ts";
import { locate } from "./tools.ts";

/** The path of a program that the set-up has found or installed. */
export const systemProgram = (name: string) => locate(name)!;

/** As root, sshd insists on a user and a folder (which one depends on its build) that only its service would make. */
export async function prepareSshd() {
  if (process.platform !== "linux" || !isRoot) return;
  for (const folder of ["/run/sshd", "/var/empty"]) mkdirSync(folder, { recursive: true });
  await run("id", ["sshd"]).catch(() => run("useradd", ["--system", "--shell", "/usr/sbin/nologin", "sshd"]));
}

export async function sshKey(type = "ed25519", ...options: string[]) {
  const file = join(scratchDir("key"), "key");
  await run(systemProgram("ssh-keygen"), ["-q", "-t", type, "-N", "", "-C", "", "-f", file, ...options]);
  return { file, text: readFileSync(file, "utf8"), pub: readFileSync(`${file}.pub`, "utf8").trim() };
}

/** OpenSSH's own server, with keys and settings of its own, started once for each connection to a loopback port. */
export async function startSshd(...settings: string[]) {
  const sshd = systemProgram("sshd");
  const dir = scratchDir("sshd");
  const [key, ...hostKeys] = await Promise.all([sshKey(), sshKey(), sshKey("ecdsa")]);
  const authorize = (...keys: string[]) => writeFileSync(join(dir, "authorized"), keys.join("\n"));
  authorize(key.pub);
  const config = [
    ...settings,
    ...hostKeys.map(({ file }) => `HostKey ${file}`),
    `AuthorizedKeysFile ${join(dir, "authorized")}`,
    `SetEnv HOME=${dir} GIT_CONFIG_NOSYSTEM=1`,
    "AuthenticationMethods publickey",
    "StrictModes no",
    "PermitUserRC no",
    "DisableForwarding yes",
  ];
  writeFileSync(join(dir, "config"), config.join("\n"));

  const sockets: Socket[] = [];
  let isSilent = false;
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket);
    const child = spawnOwned(sshd, ["-i", "-e", "-f", join(dir, "config")]);
    child.stderr.resume();
    child.stdout.on("data", (bytes) => isSilent || socket.write(bytes)).on("end", () => socket.end());
    socket
      .on("error", () => {})
      .on("close", () => child.stdin.end())
      .pipe(child.stdin);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const name = `[127.0.0.1]:${port}`;
  const hangUp = () => sockets.forEach((socket) => socket.destroy());
  return {
    key,
    hostKeys,
    /** As known_hosts names it. */
    name,
    knownHosts: `${name} ${hostKeys[0].pub}\n`,
    urlOf: (path: string) => `ssh://${userInfo().username}@127.0.0.1:${port}${encodeURI(path)}`,
    connections: () => sockets.length,
    authorize,
    hangUp,
    setSilent: (silent: boolean) => void (isSilent = silent),
    async stop() {
      hangUp();
      await once(server.close(), "close");
    },
  };
}

export type Sshd = Awaited<ReturnType<typeof startSshd>>;
