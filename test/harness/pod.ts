import {
  chmodSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { mapValues } from "es-toolkit";
import { onTestFinished } from "vitest";
import type { Access } from "./access.ts";
import type { Cluster } from "./cluster.ts";
import { builtCommand } from "./fixtures.ts";
import { configMap, type KubeObject, secret } from "./objects.ts";
import { ANY_PORT } from "./on-call.ts";
import { launch, scratchDir } from "./processes.ts";
import { locate } from "./tools.ts";
import { waitFor } from "./wait.ts";

const ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";

const childOf = (pid: number) => Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));

/** As the kubelet does it: the files are links through `..data`, which is swapped. */
function project({ dir, ...volume }: any, files: Record<string, string | Uint8Array>) {
  const version = mkdtempSync(`${dir}/..version`);
  chmodSync(version, 0o755);
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(version, name), content);
    chmodSync(join(version, name), (volume.secret ?? volume.configMap ?? volume.projected).defaultMode);
  }
  symlinkSync(basename(version), join(dir, "..next"));
  renameSync(join(dir, "..next"), join(dir, "..data"));
  for (const name of Object.keys(files)) {
    rmSync(join(dir, name), { force: true });
    symlinkSync(join("..data", name), join(dir, name));
  }
}

async function filesOf(cluster: Cluster, volume: any, namespace: string) {
  if (volume.configMap) return (await cluster.get(configMap(volume.configMap.name, {}, { namespace })))!.data;
  const found = await cluster.get(secret(volume.secret.secretName, {}, { namespace }));
  if (!found && !volume.secret.optional) throw new Error(`The Secret of the volume ${volume.name} is missing`);
  return mapValues(found?.data ?? {}, (value: string) => Buffer.from(value, "base64"));
}

/** What a container is started from. */
export interface Image {
  /** Arguments of bubblewrap that make the root file system, and choose the user. */
  sandbox: string[];
  entrypoint: string[];
  env: NodeJS.ProcessEnv;
}

/** What the real image holds, from this machine. Its user is ours under another id, so no file's mode binds it. */
function imitatedImage({ tools }: Access): Image {
  const node = realpathSync(process.execPath);
  const system = ["/usr", "/bin", "/lib", "/lib64", dirname(dirname(node))];
  const sandbox = [
    ["--unshare-user", "--uid", "65532", "--gid", "65532"],
    ...system.map((path) => ["--ro-bind-try", path, path]),
    ...(["kustomize", "helm", "sops"] as const).map((name) => ["--ro-bind", tools[name], `/opt/bin/${name}`]),
    ["--ro-bind", dirname(dirname(builtCommand())), "/opt/setpoint"],
  ].flat();
  const env = { PATH: "/opt/bin:/usr/bin", HOME: "/nonexistent" };
  return { sandbox, entrypoint: [node, "/opt/setpoint/dist/setpoint.js"], env };
}

async function accountFiles(access: Access, cluster: Cluster, { metadata, spec }: KubeObject) {
  const { name, namespace } = metadata;
  const bound = ["--bound-object-kind=Pod", `--bound-object-name=${name}`];
  const token = await cluster.kubectl(["-n", namespace!, "create", "token", spec.serviceAccountName, ...bound]);
  return { token, namespace: namespace!, "ca.crt": access.ca };
}

/** Stands in for the kubelet: runs a Pod of the cluster with its own arguments, volumes and token, on a read-only root. */
export async function runPod(access: Access, cluster: Cluster, pod: KubeObject, image = imitatedImage(access)) {
  const [{ args, env = [], volumeMounts, securityContext }] = pod.spec.containers;
  const volumes = volumeMounts.map((mount: any) => ({
    ...mount,
    ...pod.spec.volumes.find(({ name }: any) => name === mount.name),
    dir: scratchDir("volume"),
  }));
  for (const { dir } of volumes) chmodSync(dir, 0o777);
  async function refreshVolumes() {
    for (const volume of volumes.filter((it: any) => it.configMap ?? it.secret))
      project(volume, await filesOf(cluster, volume, pod.metadata.namespace!));
  }
  await refreshVolumes();
  project(
    volumes.find((it: any) => it.mountPath === ACCOUNT_FOLDER),
    await accountFiles(access, cluster, pod),
  );

  const sandbox = [
    image.sandbox,
    ["--die-with-parent", "--unshare-pid", "--unshare-uts", "--hostname", pod.metadata.name],
    ["--proc", "/proc", "--dev", "/dev"],
    // Without `--dir`, the folders above a mount would be made for root alone.
    ...volumes.map((it: any) => ["--dir", it.mountPath, it.readOnly ? "--ro-bind" : "--bind", it.dir, it.mountPath]),
    securityContext.readOnlyRootFilesystem ? ["--remount-ro", "/"] : [],
  ].flat();
  // The pod shares this machine's network, so its port is the one argument that has to differ.
  const command = [...image.entrypoint, ...args, `--listen=${ANY_PORT}`];
  const child = launch(locate("bwrap")!, [...sandbox, "--", ...command], {
    env: {
      ...image.env,
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: new URL(access.url).port,
      ...Object.fromEntries(env.map(({ name, value }: any) => [name, value])),
    },
  });
  onTestFinished(async ({ task }) => {
    await child.end("SIGKILL");
    if (task.result?.state === "fail") console.error(child.stderr());
  });
  const port = await waitFor("the pod to listen", () => /"port":(\d+)/.exec(child.stderr())?.[1], {
    explain: child.stderr,
  });
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`).then((answer) => answer.text());
  function terminate() {
    // Neither bubblewrap nor its process 1 passes a signal on.
    process.kill(childOf(childOf(child.pid)), "SIGTERM");
    return child.exited;
  }
  return { ...child, refreshVolumes, get, terminate };
}

/** The Pods that the controllers have made, and that the API server has admitted. */
export async function podsIn(cluster: Cluster, namespace: string, count: number) {
  const list = () => cluster.list({ apiVersion: "v1", kind: "Pod", metadata: { namespace } });
  await waitFor(`${count} pods in ${namespace}`, async () => (await list()).length === count);
  return list();
}
