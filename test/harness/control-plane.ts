import { randomBytes, randomInt } from "node:crypto";
import { cpSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import getPort, { portNumbers } from "get-port";
import { type Access, accessTo, type Address, AGENT_GROUP, tokenFile } from "./access.ts";
import { bodyOf, connectApi } from "./api.ts";
import { AUDIT_POLICY } from "./audit.ts";
import { createAuthority, issueLoopbackCertificate, writeKey } from "./certificates.ts";
import { clusterRoleBinding } from "./objects.ts";
import { launch, type Launched, removeDir, scratchDir } from "./processes.ts";
import { ensureTools, hasJobManagedBy } from "./tools.ts";
import { waitFor } from "./wait.ts";

const CONTROLLERS = `namespace garbagecollector serviceaccount clusterrole-aggregation endpoint endpointslice
  deployment replicaset statefulset job ttl-after-finished pvc-protection pv-protection`.split(/\s+/);

// Below the range from which the kernel serves outgoing connections, which could take a port before we bind it.
export const freePort = () => getPort({ host: "127.0.0.1", port: portNumbers(randomInt(15_000, 31_000), 32_000) });

/** Go's servers spend much of their time on collecting garbage, which memory can buy back. */
const THRIFTY = { GOGC: "400", GOMEMLIMIT: "1500MiB" };

const start = (program: string, flags: Record<string, string | number | boolean>, env: NodeJS.ProcessEnv) =>
  launch(
    program,
    Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    { env },
  );

async function startEtcd({ tools, dir }: Address, durable: boolean, env: NodeJS.ProcessEnv) {
  const url = `http://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const run = () =>
    start(
      tools.etcd,
      {
        "data-dir": join(dir, "etcd"),
        "listen-client-urls": url,
        "advertise-client-urls": url,
        "listen-peer-urls": peerUrl,
        "initial-advertise-peer-urls": peerUrl,
        "initial-cluster": `default=${peerUrl}`,
        "quota-backend-bytes": 8 * 2 ** 30,
        "unsafe-no-fsync": !durable,
        logger: "zap",
        "log-level": "error",
      },
      env,
    );
  return { url, run };
}

function apiServerFlags({ dir, url, tokenSeed, authority, serving, auditFile }: Address, etcdUrl: string) {
  const signingKey = writeKey(join(dir, "service-accounts.key"));
  writeFileSync(join(dir, "tokens.csv"), tokenFile(tokenSeed));
  writeFileSync(join(dir, "audit-policy.json"), JSON.stringify(AUDIT_POLICY));
  return {
    "etcd-servers": etcdUrl,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": new URL(url).port,
    "endpoint-reconciler-type": "none",
    "tls-cert-file": serving.certFile,
    "tls-private-key-file": serving.keyFile,
    "client-ca-file": authority.certFile,
    "token-auth-file": join(dir, "tokens.csv"),
    "authorization-mode": "RBAC",
    "service-account-issuer": url,
    "service-account-key-file": signingKey,
    "service-account-signing-key-file": signingKey,
    "service-cluster-ip-range": "10.96.0.0/16",
    "allow-privileged": true,
    "audit-policy-file": join(dir, "audit-policy.json"),
    "audit-log-path": auditFile,
    "audit-log-mode": "blocking",
    // In megabytes. Readers keep an offset, so the log must never rotate.
    "audit-log-maxsize": 1_000_000,
  };
}

const startControllers = (access: Access, env: NodeJS.ProcessEnv) =>
  start(
    access.tools["kube-controller-manager"],
    {
      kubeconfig: access.kubeconfig("admin"),
      controllers: CONTROLLERS.filter((name) => name !== "job" || hasJobManagedBy).join(","),
      "leader-elect": false,
      "secure-port": 0,
      "kube-api-qps": 200,
      "kube-api-burst": 400,
    },
    env,
  );

async function newAddress(twin?: Address): Promise<Address> {
  const dir = scratchDir("control-plane");
  const authority = twin?.authority ?? (await createAuthority());
  return {
    dir,
    authority,
    tools: await ensureTools(),
    serving: await issueLoopbackCertificate(authority),
    url: `https://127.0.0.1:${await freePort()}`,
    tokenSeed: twin?.tokenSeed ?? randomBytes(16).toString("hex"),
    auditFile: join(dir, "audit.log"),
  };
}

/**
 * `durable` makes etcd flush to disk, and Go collect garbage, as in production: slower, and right for a benchmark.
 * It takes the same credentials as its `twin`, as a cluster does that was rebuilt.
 */
export async function startControlPlane({
  controllers = false,
  durable = false,
  twin = undefined as Address | undefined,
} = {}) {
  const address = await newAddress(twin);
  const access = accessTo(address);
  const api = connectApi(access, access.token("admin"));
  const env = durable ? {} : THRIFTY;
  const etcd = await startEtcd(address, durable, env);
  const flags = apiServerFlags(address, etcd.url);
  const processes: Record<string, Launched> = { etcd: etcd.run() };

  async function serves(path: string) {
    const dead = Object.entries(processes).find(([, process]) => !process.isRunning());
    if (dead) throw new Error(`${dead[0]} exited:\n${dead[1].stderr().slice(-3000)}`);
    return (await api.send("GET", path).catch(() => undefined))?.status === 200;
  }
  const untilServed = (path: string) => waitFor(path, () => serves(path), { timeoutMs: 120_000, intervalMs: 100 });

  async function startApiServer() {
    processes["kube-apiserver"] = start(address.tools["kube-apiserver"], flags, env);
    await untilServed("/readyz");
    await untilServed("/api/v1/namespaces/default");
  }

  await startApiServer();
  const binding = clusterRoleBinding(AGENT_GROUP, "cluster-admin", { kind: "Group", name: AGENT_GROUP });
  bodyOf(await api.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding));
  if (controllers) {
    processes["kube-controller-manager"] = startControllers(access, env);
    await untilServed("/api/v1/namespaces/default/serviceaccounts/default");
  }

  return {
    ...access,
    address,
    /** Kills the API server, runs `whileDown`, and starts it again on the same port and data. */
    async restartApiServer(whileDown?: () => unknown) {
      await processes["kube-apiserver"].end("SIGKILL");
      await whileDown?.();
      await startApiServer();
    },
    /** Gives a function that takes the cluster back to this moment, resource versions included. */
    backUp() {
      const [data, copy] = ["etcd", "backup"].map((it) => join(address.dir, it));
      process.kill(processes.etcd.pid, "SIGSTOP");
      cpSync(data, copy, { recursive: true });
      process.kill(processes.etcd.pid, "SIGCONT");
      return async () => {
        await Promise.all(["kube-apiserver", "etcd"].map((name) => processes[name].end("SIGKILL")));
        rmSync(data, { recursive: true });
        renameSync(copy, data);
        processes.etcd = etcd.run();
        await startApiServer();
      };
    },
    async stop() {
      api.close();
      await Promise.all(Object.values(processes).map((process) => process.end("SIGKILL")));
      await removeDir(address.dir);
    },
  };
}

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;
