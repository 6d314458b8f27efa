// A stand-in for a scheduler and a kubelet, on loopback. It runs no container. It takes pods, gives them the status and
// Events that their images' programs call for, and serves their logs to the real API server.

import type { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import type { Access } from "./access.ts";
import { bodyOf, connectApi, resourcePath } from "./api.ts";
import type { Program } from "./container.ts";
import { closeServer, listenOnLoopback } from "./loopback.ts";
import { serveLog } from "./node-logs.ts";
import { type PodEvent, SimulatedPod } from "./node-pod.ts";
import { type KubeObject, object } from "./objects.ts";
import { waitFor } from "./wait.ts";

const MERGE = { "content-type": "application/merge-patch+json" };
const podPath = ({ metadata }: KubeObject) => resourcePath("v1", "pods", metadata.namespace, metadata.name);

/** It takes the pods of the namespaces that `takes` chooses, so that tests can share a cluster. */
export async function startNode(access: Access, takes: (namespace: string) => boolean = () => true) {
  const name = `simulated-${randomBytes(2).toString("hex")}`;
  const api = connectApi(access, access.token("admin"));
  const programs = new Map<string, Program>();
  const pods = new Map<string, SimulatedPod>();
  // One write at a time, so that a pod's status never goes back.
  const writes = new PQueue({ concurrency: 1 });
  const life = new AbortController();
  const logRequests = new Set<{ url: string; cut: () => void }>();

  const podNamed = (pod: string, namespace?: string) =>
    [...pods.values()].find(({ object: { metadata } }) => {
      return metadata.name === pod && metadata.namespace === (namespace ?? metadata.namespace);
    });
  const tls = { cert: readFileSync(access.serving.certFile), key: readFileSync(access.serving.keyFile) };
  const server = createServer(tls, (request, response) => {
    const open = { url: request.url!, cut: () => void response.destroy() };
    logRequests.add(open);
    response.on("close", () => logRequests.delete(open));
    serveLog(request, response, (namespace, pod, container) => podNamed(pod, namespace)?.container(container));
  });
  const status = {
    addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
    daemonEndpoints: { kubeletEndpoint: { Port: await listenOnLoopback(server) } },
    conditions: [{ type: "Ready", status: "True" }],
  };
  bodyOf(await api.send("POST", "/api/v1/nodes", object("v1", "Node", name, { status })));

  function eventOf({ metadata: { name: pod, namespace, uid } }: KubeObject, { container, ...event }: PodEvent) {
    const [now, fieldPath] = [new Date().toISOString(), container && `spec.containers{${container}}`];
    return {
      metadata: { generateName: `${pod}.` },
      involvedObject: { apiVersion: "v1", kind: "Pod", name: pod, namespace, uid, fieldPath },
      source: { component: "kubelet", host: name },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
      ...event,
    };
  }

  // A pod may be gone by now, and then so is the need to report.
  async function report(pod: SimulatedPod) {
    const { namespace, uid } = pod.object.metadata;
    for (const event of pod.events.splice(0))
      await api.send("POST", resourcePath("v1", "events", namespace), eventOf(pod.object, event));
    await api.send("PATCH", `${podPath(pod.object)}/status`, { metadata: { uid }, status: pod.status() }, MERGE);
  }

  const remove = (pod: KubeObject) =>
    api.send("DELETE", podPath(pod), { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } });

  async function hear(type: string, pod: KubeObject) {
    const { uid, deletionTimestamp } = pod.metadata;
    if (type === "DELETED") return void pods.delete(uid);
    if (!pod.spec.nodeName && !deletionTimestamp) {
      const binding = { metadata: { name: pod.metadata.name, uid }, target: { kind: "Node", name } };
      return api.send("POST", `${podPath(pod)}/binding`, binding);
    }
    if (pod.spec.nodeName !== name) return;
    const known = pods.get(uid);
    if (deletionTimestamp) {
      for (const container of [...(known?.inits ?? []), ...(known?.mains ?? [])])
        if (container.isRunning) container.end(143);
      if (known && !known.object.metadata.deletionTimestamp) await report(known);
      if (known) known.object.metadata.deletionTimestamp = deletionTimestamp;
      return remove(pod);
    }
    if (known) return;
    pods.set(uid, new SimulatedPod(pod, (image) => programs.get(image) ?? { lines: [`started ${image}`] }));
    await report(pods.get(uid)!);
  }

  // A watch with no version begins with every pod, so what an outage has cut short is made up for.
  async function follow() {
    for await (const line of createInterface({ input: await api.open("GET", "/api/v1/pods?watch=true") })) {
      const { type, object: pod } = JSON.parse(line);
      if (pod?.kind === "Pod" && takes(pod.metadata.namespace)) writes.add(() => hear(type, pod)).catch(() => {});
    }
  }
  void (async () => {
    while (!life.signal.aborted) await follow().catch(() => sleep(100));
  })();

  async function containerOf(pod: string, container?: string) {
    const found = await waitFor(`the pod ${pod} to reach the node`, () => podNamed(pod));
    return [found, found.container(container)!] as const;
  }

  return {
    name,
    /** Says what containers of this image do, from now on. Any other prints one line, and is well. */
    program: (image: string, program: Program) => void programs.set(image, program),
    /** The names of its pods that start with `prefix`, once there are `amount`. */
    podsOf: (prefix: string, amount = 1) =>
      waitFor(`${amount} pods of ${prefix} on the node`, () => {
        const names = [...pods.values()].map((it) => it.object.metadata.name).filter((it) => it.startsWith(prefix));
        return names.length === amount ? names.toSorted() : undefined;
      }),
    /** Adds to the log of a pod's container, by default its first. */
    async print(pod: string, lines: (string | Buffer)[], container?: string) {
      (await containerOf(pod, container))[1].print(lines);
    },
    /** Ends a container's run. It is restarted as its pod's policy says. */
    async exit(pod: string, exitCode: number, container?: string) {
      const [found, running] = await containerOf(pod, container);
      found.exit(running, exitCode);
      await writes.add(() => report(found));
    },
    /** The requests for logs that are open. */
    following: () => [...logRequests].map(({ url }) => url),
    /** Breaks those connections. */
    hangUp: () => logRequests.forEach(({ cut }) => cut()),
    async stop() {
      life.abort();
      writes.pause();
      // With no kubelet to confirm it, a pod on a node would never finish terminating.
      const left = await api.send("GET", `/api/v1/pods?fieldSelector=spec.nodeName=${name}`).catch(() => undefined);
      await Promise.all((left?.body.items ?? []).map(remove));
      if (left) await api.send("DELETE", `/api/v1/nodes/${name}`);
      api.close();
      await closeServer(server);
    },
  };
}

export type SimulatedNode = Awaited<ReturnType<typeof startNode>>;
