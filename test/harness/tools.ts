import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { projectRoot, run } from "./processes.ts";

const PACKAGES = {
  etcd: "etcd=3.4.16",
  "kube-apiserver": "kubernetes-server=1.34.3",
  "kube-controller-manager": "kubernetes-server=1.34.3",
  kubectl: "kubernetes-client=1.34.3",
  kustomize: "kustomize=5.8.1",
  helm: "kubernetes-helm=4.2.0",
  sops: "go-sops=3.13.1",
  "age-keygen": "age=1.3.1",
};

export type Tools = Record<keyof typeof PACKAGES, string>;

const prefix = join(projectRoot, ".tools");

/** For the command under test, which finds the renderers on its PATH. */
export const toolsPath = [join(prefix, "bin"), process.env.PATH].join(delimiter);

const locate = (program: string) =>
  toolsPath
    .split(delimiter)
    .map((dir) => join(dir, program))
    .find(existsSync);

// All are installed if one is missing: a stray kubectl on PATH may be too old for this API server.
async function installAll() {
  const micromamba = process.env.MAMBA_EXE ?? locate("micromamba");
  if (!micromamba) {
    throw new Error(
      "micromamba is needed to install etcd, Kubernetes and the renderers into .tools: get it from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html and run this again.",
    );
  }
  const packages = [...new Set(Object.values(PACKAGES))];
  const verb = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  console.error(`Installing ${packages.join(", ")} into .tools`);
  await run(micromamba, [verb, "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages]);
}

/** The path of each program, installed first if need be. */
export async function ensureTools() {
  const programs = Object.keys(PACKAGES);
  if (!programs.every(locate)) await installAll();
  return Object.fromEntries(programs.map((program) => [program, locate(program)])) as Tools;
}
