import { range } from "es-toolkit";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, crd, customResource, deployment, job, object, secret, serviceAccount } from "../harness/objects.ts";
import { anchor, approveAndSync, configMaps, fates, synced } from "../harness/story.ts";

const using = (name, spec, extra = {}) => deployment(name, { replicas: 0, spec: { template: { spec } }, ...extra });
const volume = (source) => ({ volumes: [{ name: "config", ...source }] });
const mounting = (name, secretName, extra?) => using(name, volume({ secret: { secretName } }), extra);
const container = (fields) => [{ name: "other", image: "other:1", ...fields }];
const reasons = ({ detail }) => detail.held.map(({ object: held, reason }) => `${held}: ${reason}`);

test("what a declared workload needs is held, also if approved, until it no longer does", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const pod = (name) => ({ spec: { template: { spec: volume({ secret: { secretName: name } }) } } });
  const cron = { schedule: "0 0 1 1 *", jobTemplate: { spec: job("cron", pod("cron")).spec } };
  const hookMarks = (event) => ({ annotations: { "helm.sh/hook": event } });
  const key = { name: "env", key: "password" };
  const needy = [
    using("env", { containers: container({ env: [{ name: "A", valueFrom: { secretKeyRef: key } }] }) }),
    using("init", { initContainers: container({ envFrom: [{ secretRef: { name: "init" } }] }) }),
    mounting("volume", "volume"),
    using("projected", volume({ projected: { sources: [{ secret: { name: "projected" } }] } })),
    using("csi", volume({ csi: { driver: "example.com", nodePublishSecretRef: { name: "csi" } } })),
    using("pull", { imagePullSecrets: [{ name: "pull" }] }),
    serviceAccount("account", { imagePullSecrets: [{ name: "account" }] }),
    object("batch/v1", "CronJob", "cron", { spec: cron }),
    object("v1", "PodTemplate", "hook", { template: job("hook", pod("hook")).spec.template }, hookMarks("pre-upgrade")),
  ];
  const others = [
    using("map", volume({ configMap: { name: "map" } })),
    using("optional", volume({ secret: { secretName: "optional", optional: true } })),
    job("never-run", { ...pod("never-run"), ...hookMarks("test") }),
  ];
  const needed = [configMap("map"), ...needy.map(({ metadata }) => secret(metadata.name))];
  const unneeded = [secret("optional"), secret("never-run"), secret("map")];
  await repo.commit({ "all.yaml": [...needy, ...others], "config.yaml": [...needed, ...unneeded] });
  await repo.commit({ "more.yaml": configMaps(10) });
  await synced(setpoint);

  await repo.commit({ "config.yaml": null });
  const predicted = (await setpoint.cli("diff", "--config", setpoint.config)).stdout;
  expect(predicted).toContain(`Deployment ${ns}/volume still needs it`);
  const status = await synced(setpoint);
  expect(status.labels["setpoint.dev/attention"]).toBe("true");
  expect(reasons(status).toSorted()).toEqual(
    [
      `ConfigMap ${ns}/map: Deployment ${ns}/map still needs it`,
      ...needy.map(({ kind, metadata: { name } }) => `Secret ${ns}/${name}: ${kind} ${ns}/${name} still needs it`),
    ].toSorted(),
  );
  await approveAndSync(setpoint);
  expect(await fates(cluster, ...needed, ...unneeded)).toEqual([...needed.map(() => "member"), "gone", "gone", "gone"]);

  await repo.commit({ "all.yaml": null, "some.yaml": needy.slice(1) });
  await repo.commit({ "other.yaml": others.slice(1) });
  await synced(setpoint);
  expect(await fates(cluster, configMap("map"), secret("env"), secret("init"))).toEqual(["gone", "gone", "member"]);
});

test("needed Secrets count against pruneLimit once, and so go without an approval", async ({ repo, setpoint }) => {
  const names = range(12).map((at) => `login-${at}`);
  const web = using("web", { imagePullSecrets: names.map((name) => ({ name })) });
  await repo.commit({ "web.yaml": web, "logins.yaml": names.map((it) => secret(it)), "more.yaml": configMaps(12) });
  await synced(setpoint);
  await repo.commit({ "logins.yaml": null });
  expect((await synced(setpoint)).detail.counts.held).toBe(12);
  await repo.commit({ "web.yaml": null });
  expect((await synced(setpoint)).detail.counts.pruned).toBe(13);
});

test("a workload that Git's changes do not reach needs what it was created with", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const once = { annotations: { "setpoint.dev/reconcile": "create-only" } };
  for (const name of ["first", "second", "third"]) {
    await repo.commit({ "all.yaml": [secret(name), mounting("web", name, once)] });
    await synced(setpoint);
  }
  expect(await fates(cluster, secret("first"), secret("second"))).toEqual(["member", "gone"]);
});

test.for(["a hotfix", "a suspension"])(
  "a workload that %s keeps at an earlier commit needs what it runs with, until that ends",
  async (cause, { repo, cluster, setpoint }) => {
    const folder = cause === "a hotfix" ? "base" : "shop";
    const files = (name) => ({ "base/login.yaml": secret(name), [`${folder}/web.yaml`]: mounting("web", name) });
    const holdBack = (isOn) =>
      cause === "a hotfix"
        ? cluster.patch(deployment("web"), {
            metadata: { annotations: { "setpoint.dev/reconcile": isOn ? "ignore" : null } },
          })
        : setpoint.annotate({ "setpoint.dev/suspend": isOn ? "true" : null }, "shop");
    setpoint.configure([{ path: "base" }, { name: "shop", path: "shop" }]);
    const first = await repo.commit({ ...files("old"), "shop/anchor.yaml": anchor["anchor.yaml"] });
    await setpoint.start();
    for (const name of ["app", "shop"]) await setpoint.reaches(first, name);
    await holdBack(true);
    await setpoint.until(
      "leave it alone",
      ({ phase, detail }) => phase === "Suspended" || detail.counts.ignored === 1,
      cause === "a hotfix" ? "app" : "shop",
    );
    expect(reasons(await setpoint.reaches(await repo.commit(files("new"))))).toEqual([
      expect.stringMatching(/old: Deployment .*web.* still needs it/),
    ]);
    await holdBack(false);
    await expect.poll(() => fates(cluster, secret("old"))).toEqual(["gone"]);
  },
);

test("a workload of another sync holds it too, and its commit ends the hold", async ({
  gitServer,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const other = await gitServer.createRepo("other");
  setpoint.configure([{}, { name: "shop", repo: other.url }]);
  await repo.commit({ ...anchor, "login.yaml": secret("login") });
  await other.commit({ "web.yaml": mounting("web", "login") });
  await setpoint.start();
  await setpoint.until("apply", ({ phase }) => phase === "Synced");
  expect(reasons(await setpoint.reaches(await repo.commit({ "login.yaml": null })))).toEqual([
    `Secret ${ns}/login: Deployment ${ns}/web of the sync shop still needs it`,
  ]);
  await other.commit({ "web.yaml": using("web", {}) });
  await expect.poll(() => fates(cluster, secret("login"))).toEqual(["gone"]);
});

test("a Secret that an operator is to make is left to it, or deleted on approval", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const kinds = ["Certificate", "ExternalSecret", "SealedSecret"].map((kind) => crd(kind, `${ns}.example.com`));
  const makers = [
    customResource(kinds[0], "site", { secretName: "tls" }),
    customResource(kinds[1], "vault", { target: { name: "external" } }),
    customResource(kinds[2], "sealed"),
  ];
  const names = ["tls", "external", "sealed"];
  const secrets = names.map((name) => secret(name));
  await setpoint.start();
  const workloads = names.map((name) => mounting(name, name));
  await setpoint.reaches(await repo.commit({ "all.yaml": [...kinds, ...workloads], "secrets.yaml": secrets }));
  expect(reasons(await setpoint.reaches(await repo.commit({ "secrets.yaml": makers })))).toContain(
    `Secret ${ns}/sealed: Deployment ${ns}/sealed still needs it, and SealedSecret ${ns}/sealed has not taken it over`,
  );

  await cluster.apply(secret("tls", { password: "issued" }), "cert-manager");
  await expect.poll(() => fates(cluster, secret("tls"))).toEqual(["free"]);
  const { apiVersion, kind, metadata } = (await cluster.get(makers[1]))!;
  const owner = { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
  await cluster.patch(secret("external"), { metadata: { ownerReferences: [owner] } });
  const { heldId } = await setpoint.until("hold one", ({ detail }) => detail.counts.held === 1);
  await setpoint.annotate({ "setpoint.dev/approve-prune": heldId! });
  await expect.poll(() => fates(cluster, ...secrets)).toEqual(["free", "member", "gone"]);
});
