import { expect, test } from "vitest";
import { parseDefinition } from "../../src/settings/definition.ts";
import { parseSettings } from "../../src/settings/file.ts";
import { generatedSync } from "../../src/settings/validate.ts";

const repo = "https://git.example/shop/app.git";
const shop = { name: "shop", serviceAccounts: ["shop/deployer", "shop/jobs"], allowedNamespaces: ["shop", "shop-*"] };
const tenants = [
  { ...shop, repos: ["https://git.example/shop"], dependsOn: ["platform"] },
  { name: "shop-eu", serviceAccounts: ["eu/deployer"], allow: ["adoptForce", "defaultRepo"] },
];
const defaults = {
  repo: "https://git.example/platform.git",
  auth: { token: { env: "TOKEN" } },
  adopt: "force",
  kustomize: { remoteBases: true, helmCharts: true },
};

const settingsOf = (file) => parseSettings(JSON.stringify({ allowDefinitions: true, ...file }), "/etc/settings.yaml");

function define(entry, name = "shop", file: object = { tenants, defaults }): any {
  const data = { "sync.yaml": JSON.stringify({ name, repo, ...entry }) };
  return parseDefinition({ metadata: { name }, data }, settingsOf(file));
}

test("a definition starts inside its tenant's fence, with none of the operator's credentials or opt-ins", () => {
  const { settings } = define({ dependsOn: ["platform", "shop-db"] });
  expect(settings).toMatchObject({ serviceAccount: "shop/deployer", targetNamespace: "shop", adopt: "unowned" });
  expect([settings.allowedNamespaces, settings.auth, settings.kustomize]).toEqual([["shop", "shop-*"], undefined, {}]);
  expect(define({ serviceAccount: "jobs", allowedNamespaces: ["shop-a"] }).settings.serviceAccount).toBe("shop/jobs");
});

test.each([
  [{ serviceAccount: "setpoint-system/setpoint" }, "serviceAccount must be shop/deployer or shop/jobs"],
  [{ serviceAccount: "deployer", targetNamespace: "eu" }, "serviceAccount must be"],
  [{ serviceAccount: null }, "serviceAccount must be text"],
  [{ allowedNamespaces: ["*"] }, "must be within shop, shop-*"],
  [{ allowedNamespaces: ["shop", "kube-system"] }, "must be within"],
  [{ name: "shop-eu-web" }, "be no other tenant's"],
  [{ repo: "https://git.example/shopping/app.git" }, "repo must be under"],
  [{ repo: "https://git.example/shop/../platform.git" }, "repo must be under"],
  [{ repo: "https://git.example/shop/%2e%2e/platform.git" }, "repo must be under"],
  [{ repo: undefined }, "repo is required"],
  [{ dependsOn: ["shop-eu"] }, "only the tenant's own syncs"],
  [{ promoteFrom: ["shop-eu"] }, "only the tenant's own syncs"],
  [{ step: { of: "platform", index: 0 } }, "step.of must be shop or start with"],
  [{ adopt: "force" }, "needs adoptForce"],
  [{ kustomize: { helmCharts: true } }, "needs helmCharts"],
  [{ kustomize: { remoteBases: "network" } }, "needs remoteBases"],
  [{ kustomize: { remoteBases: true } }, "cannot be set in a definition"],
  [{ auth: { token: { env: "TOKEN" } } }, "the agent's files or environment"],
  [{ sops: { ageKeys: [{ file: "/keys" }] } }, "the agent's files or environment"],
])("refuses %j, and reports it only under a name of the tenant's", (entry, message) => {
  expect(define(entry)).toMatchObject({ name: "shop", error: { message: expect.stringContaining(message) } });
});

test("the operator's credentials are lent only with the operator's repository", () => {
  expect(define({ repo: undefined, adopt: "force" }, "shop-eu").settings).toMatchObject({ auth: defaults.auth });
  expect(define({}, "shop-eu").settings).not.toHaveProperty("auth");
});

test("a definition of no tenant is refused, and gets no status", () => {
  expect(define({}, "shopping")).toEqual({
    error: expect.objectContaining({ reason: "InvalidDefinition" }),
    tenancies: [],
  });
});

test("without tenants, a default account binds every definition, or the file is refused", () => {
  const file = { defaultServiceAccount: "apps/deployer" };
  expect(define({}, "shop", file).settings.serviceAccount).toBe("apps/deployer");
  expect(define({ serviceAccount: "shop/deployer" }, "shop", file).error.message).toContain("must be apps/deployer");
  expect(() => settingsOf({ defaultServiceAccount: "deployer" })).toThrow("choose any namespace's account");
  expect(() => settingsOf({ defaults: { allowedNamespaces: ["apps"] } })).toThrow("read any Secret");
});

test("a tenant has commit statuses only on a repository that the operator has named", () => {
  expect(define({}).settings.commitStatuses).toBeUndefined();
  expect(define({ repo: undefined }, "shop-eu").settings.commitStatuses).toBeUndefined();
  expect(define({}, "shop-eu").settings.commitStatuses).toBe(false);
  expect(define({ commitStatuses: true }, "shop-eu").error.message).toContain('needs "repos"');
});

test("a generator gives each folder its own account and namespaces", () => {
  const templates = {
    targetNamespace: "{{path[1]}}",
    serviceAccount: "{{folder}}",
    allowedNamespaces: ["{{path[1]}}-*"],
  };
  const { generators } = settingsOf({ generators: [{ repo, folders: ["teams/*/*"], ...templates }] });
  expect(generatedSync(generators![0], "teams/Shop*/web")).toMatchObject({
    serviceAccount: "shop/web",
    allowedNamespaces: ["shop-*"],
  });
});
