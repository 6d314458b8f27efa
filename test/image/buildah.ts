import { cpSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromCondaForge } from "../harness/installers.ts";
import { projectRoot, run, scratchDir } from "../harness/processes.ts";
import { locate } from "../harness/tools.ts";

/** Debian's bundle of authorities, which a machine behind a proxy has added its own to. */
const AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt";
const BORROWED_AUTHORITIES = "/etc/builder-authorities.crt";

function write(file: string, text: string) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

/** A buildah with a store and settings of its own, which needs no engine and no registry. */
function privateBuildah() {
  const dir = scratchDir("buildah");
  const helpers = ["/usr", dirname(dirname(locate("buildah")!))].map((prefix) => join(prefix, "lib/podman"));
  write(join(dir, "containers.conf"), `[engine]\nhelper_binaries_dir = ${JSON.stringify(helpers)}\n`);
  write(join(dir, "registries.conf"), "");
  write(join(dir, "policy.json"), JSON.stringify({ default: [{ type: "insecureAcceptAnything" }] }));
  const env = {
    ...process.env,
    CONTAINERS_CONF: join(dir, "containers.conf"),
    BUILDAH_ISOLATION: "chroot",
    TMPDIR: dir,
  };
  const store = ["--storage-driver=vfs", `--root=${dir}/root`, `--runroot=${dir}/run`];
  return (verb: string, ...args: string[]) => {
    const policy = ["from", "commit", "build"].includes(verb) ? [`--signature-policy=${dir}/policy.json`] : [];
    return run("buildah", [...store, `--registries-conf=${dir}/registries.conf`, verb, ...policy, ...args], { env });
  };
}

type Buildah = ReturnType<typeof privateBuildah>;

/** Makes images under the names of the Dockerfile's bases: the same Debian and Node, and this machine's micromamba. */
async function standInForBases(buildah: Buildah) {
  const dockerfile = readFileSync(join(projectRoot, "Dockerfile"), "utf8");
  const [nodeImage, version, suite] = /node:(\d+)-(\w+)-slim/.exec(dockerfile)!;
  const [mambaImage] = /mambaorg\/micromamba:\S+/.exec(dockerfile)!;
  const container = await buildah("from", "scratch");
  const root = await buildah("mount", container);
  await buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container);
  // What it mounts stays in that namespace, also if it is killed.
  await run("unshare", ["--mount", "debootstrap", "--variant=minbase", suite, root]);
  // The build's steps reach their packages as this machine does.
  cpSync("/etc/apt/apt.conf.d", join(root, "etc/apt/apt.conf.d"), { recursive: true, dereference: true });
  cpSync(AUTHORITIES, join(root, BORROWED_AUTHORITIES));

  const mamba = join(root, "usr/local/bin/micromamba");
  cpSync(realpathSync(process.env.MAMBA_EXE ?? locate("micromamba")!), mamba);
  write(join(root, "etc/conda/.condarc"), `ssl_verify: ${BORROWED_AUTHORITIES}\n`);
  await buildah("commit", "--quiet", container, mambaImage);
  rmSync(mamba);

  await fromCondaForge(join(root, "opt/node"), [`nodejs=${version}`], "--always-copy", "--relocate-prefix=/opt/node");
  for (const name of ["node", "npm", "npx"]) symlinkSync(`/opt/node/bin/${name}`, join(root, "usr/local/bin", name));
  const registry = await run("npm", ["config", "get", "registry"]);
  write(join(root, "opt/node/etc/npmrc"), `cafile=${BORROWED_AUTHORITIES}\nregistry=${registry}\n`);
  await buildah("commit", "--quiet", "--rm", container, nodeImage);
}

/** Builds the Dockerfile as it is, from the project's folder. Gives the image's files, and its settings. */
export async function buildImage() {
  const buildah = privateBuildah();
  await standInForBases(buildah);
  // buildah's own limits are above what root may set inside a container.
  const limits = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"];
  await buildah("build", "--pull=never", ...limits, "--tag=setpoint", projectRoot);
  const { OCIv1 } = JSON.parse(await buildah("inspect", "--type=image", "setpoint"));
  const root = await buildah("mount", await buildah("from", "--pull=never", "setpoint"));
  return { root, config: OCIv1.config as { User: string; Env: string[]; Entrypoint: string[] } };
}
