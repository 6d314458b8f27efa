import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { expect, test } from "../harness/fixtures.ts";
import { clusterRole, configMap, namespace, roleBinding, secret } from "../harness/objects.ts";
import { anchor, fates, PART_OF, synced } from "../harness/story.ts";

function rewriteUser(setpoint, change) {
  const config = parse(readFileSync(setpoint.env.KUBECONFIG, "utf8"));
  config.users[0].user = change(config.users[0].user);
  setpoint.env.KUBECONFIG = join(setpoint.home, "kubeconfig");
  writeFileSync(setpoint.env.KUBECONFIG, JSON.stringify(config));
}

async function asTenant(cluster, setpoint, ns) {
  const subject = { apiGroup: "rbac.authorization.k8s.io", kind: "User", name: `${ns}-tenant` };
  for (const it of [ns, setpoint.namespace])
    await cluster.create(roleBinding("tenant", "cluster-admin", subject, { namespace: it }));
  rewriteUser(setpoint, (user) => ({ ...user, as: subject.name }));
}

test.for([
  ["namespace", () => configMap("stray", undefined, { namespace: "misspelt" })],
  ["kind", (ns) => clusterRole(ns)],
])("reverting a commit with a forbidden %s recovers", async ([, stray], { repo, cluster, setpoint, ns }) => {
  await asTenant(cluster, setpoint, ns);
  await repo.commit(anchor);
  await synced(setpoint);
  await repo.commit({ "stray.yaml": stray(ns) });
  await synced(setpoint, 1);
  await repo.commit({ "stray.yaml": null, "anchor.yaml": configMap("anchor", { key: "new" }) });
  const { code, stdout } = await setpoint.sync();
  expect([code, (await cluster.get(configMap("anchor"))).data.key], stdout).toEqual([0, "new"]);
});

test.for(["create-only"])(
  "a fight over the label of a %s member is slowed",
  async (mode, { repo, cluster, setpoint }) => {
    const target = configMap("a", undefined, { annotations: { "setpoint.dev/reconcile": mode } });
    await setpoint.start();
    await setpoint.reaches(await repo.commit({ "a.yaml": target }));
    const mark = await setpoint.mark();
    while ((await setpoint.status()).reason !== "Fighting")
      if ((await cluster.get(target)).metadata.labels?.[PART_OF])
        await cluster.patch(target, { metadata: { labels: null } }, { manager: "operator" });
    expect((await mark.memberWrites()).length).toBeLessThan(15);
  },
);

test("a passing 403 on one sync's listing does not blind another", async ({ repo, cluster, setpoint, proxy, ns }) => {
  setpoint.configure([
    { name: "app", path: "a" },
    { name: "other", path: "b", targetNamespace: `${ns}-b` },
  ]);
  const theirs = configMap("b", undefined, { namespace: `${ns}-b` });
  const commit = await repo.commit({ "a/a.yaml": configMap("a"), "b/b.yaml": theirs });
  await setpoint.start();
  await setpoint.reaches(commit);
  await setpoint.reaches(commit, "other");
  let refusals = 0;
  proxy.intercept(
    (it) => it.path === "/api/v1/configmaps" && ++refusals && it.respond(403, 'User "x" cannot list resource'),
  );
  await setpoint.annotate({ "setpoint.dev/resync": "1" });
  await setpoint.until("resync", ({ lastResync }) => lastResync === "1");
  expect(refusals).toBeGreaterThan(0);
  proxy.intercept();
  await cluster.patch(theirs, { data: { key: "edited" } });
  await expect.poll(async () => (await cluster.get(theirs)).data.key).toBe("value");
});

test("a refused periodic re-apply is reported", async ({ repo, setpoint, proxy }) => {
  await setpoint.start();
  await setpoint.reaches(
    await repo.commit({
      "a.yaml": configMap("a", undefined, { annotations: { "setpoint.dev/reconcile-interval": "200ms" } }),
    }),
  );
  proxy.intercept(
    (it) =>
      it.isWrite &&
      it.path.endsWith("/configmaps/a") &&
      it.respond(400, 'admission webhook "policy" denied the request'),
  );
  await expect.poll(setpoint.output).toContain("denied");
});

test("a resync that fails for an object is made up for", async ({ repo, cluster, setpoint, proxy }) => {
  const target = configMap("a", undefined, { annotations: { "setpoint.dev/reconcile": "on-change" } });
  await setpoint.start();
  const commit = await repo.commit({ "a.yaml": target });
  await setpoint.reaches(commit);
  await cluster.patch(target, { data: { key: "edited" } });
  proxy.intercept((it) => it.isWrite && it.path.endsWith("/configmaps/a") && it.respond(500, "failed calling webhook"));
  await setpoint.annotate({ "setpoint.dev/resync": "1" });
  await setpoint.fails();
  proxy.intercept();
  await setpoint.reaches(commit);
  expect((await cluster.get(target)).data.key).toBe("value");
});

test("a refused delete does not quote the Secret", async ({ repo, setpoint, proxy }) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "a.yaml": secret("a", { password: "canary-value-1" }) }));
  proxy.intercept(
    (it) => it.method === "DELETE" && it.respond(400, 'admission webhook "policy" denied the request: canary-value-1'),
  );
  const { message } = await setpoint.fails(await repo.commit({ "a.yaml": null }));
  expect(message).toMatch(/Cannot delete Secret .*the server refused/);
  expect(message).not.toContain("canary-value-1");
});

test("SIGTERM stops an agent whose exec plugin hangs", async ({ repo, setpoint }) => {
  await repo.commit(anchor);
  const [begun, finished] = ["begun", "finished"].map((name) => join(setpoint.home, name));
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "sh",
    args: ["-c", `touch ${begun}; sleep 25; touch ${finished}`],
  };
  rewriteUser(setpoint, () => ({ exec }));
  const agent = await setpoint.start();
  await expect.poll(agent.stderr).toContain("Cluster:");
  await expect.poll(() => existsSync(begun)).toBe(true);
  expect(await agent.stop()).toBe(0);
  expect(existsSync(finished)).toBe(false);
});

test("a deleted target namespace is put back while the newest commit is broken", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit(anchor));
  await setpoint.fails(await repo.commit({ "bad.yaml": "a: [" }));
  const { uid } = (await cluster.get(namespace(ns))).metadata;
  await cluster.delete(namespace(ns));
  await expect.poll(async () => (await cluster.get(namespace(ns)))?.metadata.uid).not.toBe(uid);
  await expect.poll(() => fates(cluster, configMap("anchor"))).toEqual(["member"]);
});

test.for([
  [403, 'admission webhook "policy" denied the request: images cannot use the tag latest'],
  [409, 'admission webhook "policy" denied the request: the host is taken'],
])("a webhook's %s is shown for what it is", async ([code, text], { repo, setpoint, proxy }) => {
  proxy.intercept((it) => it.isWrite && it.path.endsWith("/configmaps/anchor") && it.respond(code, text));
  await repo.commit(anchor);
  const { reason, message } = await synced(setpoint, 1);
  expect([reason, message], message).toEqual(["ObjectRefused", expect.stringContaining(text)]);
});
