import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { expect, test } from "../harness/fixtures.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { configMap, object } from "../harness/objects.ts";
import { anchor, fates, synced } from "../harness/story.ts";

test.for(["labels", "annotations"])(
  "a webhook that replaces an object's %s is reported, until it stops",
  async (section, { repo, cluster, controlPlane, setpoint, ns, onTestFinished }) => {
    let isOn = true;
    const { certFile, keyFile } = controlPlane.serving;
    const patch = btoa(JSON.stringify([{ op: "add", path: `/metadata/${section}`, value: { team: "shop" } }]));
    const server = createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) }, (request, response) => {
      void json(request).then((review: any) => {
        const change = isOn && review.request.name !== "anchor" && { patchType: "JSONPatch", patch };
        response.setHeader("content-type", "application/json");
        response.end(JSON.stringify({ ...review, response: { uid: review.request.uid, allowed: true, ...change } }));
      });
    });
    const url = `https://127.0.0.1:${await listenOnLoopback(server)}`;
    onTestFinished(() => closeServer(server));
    const webhook = {
      name: "marks.example.com",
      clientConfig: { url, caBundle: btoa(controlPlane.ca) },
      rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE", "UPDATE"], resources: ["configmaps"] }],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": ns } },
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
    };
    await cluster.ensureNamespace(ns);
    await cluster.create(
      object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", ns, { webhooks: [webhook] }),
    );
    const mutated = configMap("mutated");
    const probe = () => cluster.api.send("POST", `/api/v1/namespaces/${ns}/configmaps?dryRun=All`, mutated);
    await expect.poll(async () => (await probe()).body.metadata?.[section]).toEqual({ team: "shop" });

    const hook = configMap("hook", undefined, { annotations: { "argocd.argoproj.io/hook": "PreSync" } });
    await repo.commit({ ...anchor, "hook.yaml": hook });
    expect((await synced(setpoint, 1)).message).toMatch(/ConfigMap.*hook.*webhook or policy takes off/);

    await repo.commit({ "hook.yaml": null, "mutated.yaml": mutated });
    for (const pass of ["first", "again"])
      expect((await synced(setpoint, 1)).message, pass).toMatch(/ConfigMap.*mutated.*webhook or policy takes off/);
    isOn = false;
    await synced(setpoint);
    await repo.commit({ "mutated.yaml": null });
    await synced(setpoint);
    expect(await fates(cluster, mutated)).toEqual(["gone"]);
  },
);

test("a server that refuses a new object's resource version, as Calico's does, gets a plain create", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const [fresh, raced] = [configMap("fresh", { key: "1", old: "1" }), configMap("raced")];
  const theirs = configMap("raced", { key: "theirs" }, { annotations: { "meta.helm.sh/release-name": "other" } });
  const refusal = "error with field Metadata.ResourceVersion = '1' (field must not be set for a Create request)";
  proxy.intercept(async ({ method, path, body, respond }) => {
    if (method !== "PATCH" || !/\/(fresh|raced)$/.test(path) || JSON.parse(body).metadata.resourceVersion !== "1")
      return;
    if (path.endsWith("/raced") && !(await cluster.get(raced))) await cluster.create(theirs);
    respond(500, refusal);
  });
  await repo.commit({ ...anchor, "fresh.yaml": fresh, "raced.yaml": raced });
  expect((await synced(setpoint, 1)).detail.errors).toMatchObject([
    { message: expect.stringContaining("the Helm release other") },
  ]);
  expect([(await cluster.get(fresh)).data, (await cluster.get(raced)).data]).toEqual([fresh.data, theirs.data]);

  await repo.commit({ "fresh.yaml": configMap("fresh", { key: "2" }), "raced.yaml": null });
  await synced(setpoint);
  expect((await cluster.get(fresh)).data).toEqual({ key: "2" });
  await repo.commit({ "fresh.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, fresh, raced)).toEqual(["gone", "free"]);
});
