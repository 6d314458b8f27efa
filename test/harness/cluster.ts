import { once } from "es-toolkit";
import type { Access } from "./access.ts";
import { bodyOf, connectApi, groupPath, resourcePath } from "./api.ts";
import { type KubeObject, namespace } from "./objects.ts";
import { run, scratchDir } from "./processes.ts";
import { toYaml } from "./repo.ts";
import { waitFor } from "./wait.ts";

/** An object, or for `list` just its type. */
export interface Target {
  apiVersion: string;
  kind: string;
  metadata?: { name?: string; namespace?: string };
}

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  strategic: "application/strategic-merge-patch+json",
  apply: "application/apply-patch+yaml",
};

export interface PatchOptions {
  type?: keyof typeof PATCH_TYPES;
  manager?: string;
  subresource?: string;
}

const DEFAULT_MANAGER = "someone";

/** An administrator's client. It shares no code with the product, so that it can judge it. */
export function connectCluster(access: Access, defaultNamespace = "default") {
  const api = connectApi(access, access.token("admin"));
  const resources = new Map<string, { name: string; namespaced: boolean }>();
  const created: string[] = [];
  const kubectlEnv = once(() => ({
    HOME: scratchDir("kubectl"),
    KUBECONFIG: access.kubeconfig("admin", { namespace: defaultNamespace }),
  }));

  async function discover({ apiVersion, kind }: Target) {
    const key = `${apiVersion} ${kind}`;
    if (!resources.has(key)) {
      const { body } = await api.send("GET", groupPath(apiVersion));
      const found = body.resources?.find((resource: any) => resource.kind === kind && !resource.name.includes("/"));
      if (found) resources.set(key, found);
    }
    return resources.get(key);
  }

  async function pathOf(target: Target, name?: string) {
    const resource = await waitFor(`${target.kind} to be served at ${target.apiVersion}`, () => discover(target));
    const scope = resource.namespaced ? (target.metadata?.namespace ?? defaultNamespace) : undefined;
    return resourcePath(target.apiVersion, resource.name, scope, name);
  }
  const objectPath = (target: Target) => pathOf(target, target.metadata!.name);

  async function ensureNamespace(name: string) {
    const answer = await api.send("POST", "/api/v1/namespaces", namespace(name));
    if (answer.status === 409) return;
    bodyOf(answer);
    created.push(`/api/v1/namespaces/${name}`);
  }

  async function write(method: string, path: string, body: unknown, type = "application/json"): Promise<KubeObject> {
    const answer = await api.send(method, path, body, { "content-type": type });
    const creates = method === "POST" || type === PATCH_TYPES.apply;
    if (creates && answer.status === 404 && answer.body.details?.kind === "namespaces") {
      await ensureNamespace(answer.body.details.name);
      return write(method, path, body, type);
    }
    if (answer.status === 201 && answer.body.metadata?.uid) created.push(await objectPath(answer.body));
    return bodyOf(answer);
  }

  async function patch(target: Target, change: object, options: PatchOptions = {}) {
    const { type = "merge", manager = DEFAULT_MANAGER, subresource } = options;
    const path = [await objectPath(target), subresource].filter(Boolean).join("/");
    const force = type === "apply" ? "&force=true" : "";
    return write("PATCH", `${path}?fieldManager=${manager}${force}`, change, PATCH_TYPES[type]);
  }

  return {
    api,
    /** Paths of what this client created. */
    created,
    ensureNamespace,
    patch,
    async get(target: Target): Promise<KubeObject | undefined> {
      if (!(await discover(target))) return undefined;
      const answer = await api.send("GET", await objectPath(target));
      return answer.status === 404 ? undefined : bodyOf(answer);
    },
    /** `query` holds `labelSelector` or `fieldSelector`. The namespace "" stands for all. */
    async list(target: Target, query: Record<string, string> = {}): Promise<KubeObject[]> {
      const { items } = bodyOf(
        await api.send("GET", `${await pathOf(target)}?${new URLSearchParams(query).toString()}`),
      );
      return items.map((item: object) => Object.assign(item, { apiVersion: target.apiVersion, kind: target.kind }));
    },
    /** Like `apply`, creates the namespace if it is missing. */
    create: async (object: KubeObject, manager = DEFAULT_MANAGER) =>
      write("POST", `${await pathOf(object)}?fieldManager=${manager}`, object),
    apply: (object: KubeObject, manager?: string) => patch(object, object, { type: "apply", manager }),
    replace: async (object: KubeObject, manager = DEFAULT_MANAGER) =>
      write("PUT", `${await objectPath(object)}?fieldManager=${manager}`, object),
    async delete(target: Target, options: object = { propagationPolicy: "Background" }) {
      bodyOf(await api.send("DELETE", await objectPath(target), options));
    },
    /** Gives kubectl's output, and throws if it fails. */
    async kubectl(args: string[], input?: string | Buffer | object) {
      if (["apply", "create"].includes(args[0])) await ensureNamespace(defaultNamespace);
      const stdin = typeof input === "object" && !Buffer.isBuffer(input) ? toYaml(input) : input;
      return run(access.tools.kubectl, args, { env: kubectlEnv(), stdin });
    },
    close: api.close,
  };
}

export type Cluster = ReturnType<typeof connectCluster>;
