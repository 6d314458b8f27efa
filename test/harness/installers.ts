import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { run, scratchDir } from "./processes.ts";

export const isRoot = process.getuid?.() === 0;

const announce = (packages: string[], where: string) => console.error(`Installing ${packages.join(", ")} ${where}`);

/** Needs no root. */
export async function fromCondaForge(folder: string, packages: string[], ...flags: string[]) {
  announce(packages, `from conda-forge into ${basename(folder)}`);
  const verb = existsSync(join(folder, "conda-meta")) ? "install" : "create";
  const options = ["-y", "-p", folder, "--override-channels", "-c", "conda-forge", ...flags];
  await run(process.env.MAMBA_EXE ?? "micromamba", [verb, ...options, ...packages]);
}

/** Asks for a password only at a terminal. */
export function fromDebian(packages: string[]) {
  announce(packages, "with apt-get");
  const sudo = isRoot ? [] : ["sudo", ...(process.stdin.isTTY ? [] : ["--non-interactive"])];
  for (const words of [["update"], ["install", "--yes", "--no-install-recommends", ...packages]]) {
    const [program, ...args] = [...sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", ...words];
    execFileSync(program, args, { stdio: ["inherit", "ignore", "pipe"] });
  }
}

/** Copies one program out of whichever of Debian's packages has it. That needs no root, and starts no service. */
export async function unpackFromDebian(folder: string, program: string, packages: string[]) {
  announce([program], `from Debian into ${basename(folder)}`);
  const cwd = scratchDir("debian");
  mkdirSync(join(cwd, "lists/partial"), { recursive: true });
  const aptGet = (...words: string[]) =>
    run("apt-get", [`-oDir::State::Lists=${join(cwd, "lists")}`, `-oDir::Cache=${cwd}`, ...words], { cwd });
  // One source that is out of reach fails the update, and need not be the one with the package.
  await aptGet("update").catch(() => {});
  await aptGet("download", `?or(${packages.map((name) => `?exact-name(${name})`).join(",")})`);
  for (const file of readdirSync(cwd).filter((name) => name.endsWith(".deb")))
    await run("dpkg-deb", ["--extract", file, "files"], { cwd });
  cpSync(join(cwd, "files/usr/bin", program), join(folder, program));
}
