import { expect, test } from "vitest";
import { kubeconfigOfArgocd } from "../../src/clusters/argocd-secret.ts";
import { confined } from "../../src/clusters/confined.ts";
import { isAmong } from "../../src/model/cluster.ts";

const SERVER = "https://abc.eks.example";
const AWS = {
  command: "aws",
  args: ["eks", "get-token", "--cluster-name", "*"],
  env: ["AWS_REGION"],
  servers: ["*.eks.example"],
};
const exec = (more = {}) => ({
  exec: { command: "aws", args: ["eks", "get-token", "--cluster-name", "prod"], ...more },
});
const kubeconfig = (user, cluster = {}) => ({
  contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
  clusters: [{ name: "c", cluster: { server: SERVER, ...cluster } }],
  users: [
    { name: "u", user },
    { name: "unused", user: { tokenFile: "/token" } },
  ],
});

test.for([
  [{ tokenFile: "/token" }, {}, '"tokenFile"'],
  [{ "token-file": "/token" }, {}, '"token-file"'],
  [{ "client-key": "/key" }, {}, '"client-key"'],
  [{ "client-certificate": "/cert" }, {}, '"client-certificate"'],
  [{ token: "t" }, { "certificate-authority": "/ca" }, '"certificate-authority"'],
  [{ "auth-provider": { name: "gcp", config: { "cmd-path": "gcloud" } } }, {}, '"auth-provider"'],
  [{ "auth-provider": { name: "exec", config: exec() } }, {}, '"auth-provider"'],
  [exec({ command: "./aws" }), {}, "allows it"],
  [exec({ args: ["eks", "get-token", "--cluster-name", "prod", "--debug"] }), {}, "these arguments"],
  [exec({ args: ["eks", "get-token", "--cluster-name", "--endpoint-url=x"] }), {}, "these arguments"],
  [exec({ args: ["eks", "get-token", "--cluster-name", 1] }), {}, "these arguments"],
  [exec({ env: [{ name: "LD_PRELOAD", value: "x" }] }), {}, "its variables"],
  [exec(), { server: "https://abc.eks.example.other.example" }, "the host"],
  [exec(), { server: "https://abc.eks.example@other.example" }, "the host other.example"],
  [exec(), { "proxy-url": "http://proxy.example" }, '"proxy-url"'],
  [{ token: "t" }, { server: "abc.eks.example" }, "no server URL"],
] as const)("a Secret with the user %j and the cluster %j is refused", ([user, cluster, words]) => {
  expect(confined(kubeconfig(user, cluster), undefined, [AWS])).toContain(words);
});

test("only what is inline is kept of the one context that counts", () => {
  const provider = { name: "oidc", config: { "id-token": "t", "idp-certificate-authority": "/ca" } };
  const kept: any = confined(
    kubeconfig({ "auth-provider": provider, tokenFile: "" }, { caFile: "/ca" }),
    undefined,
    [],
  );
  expect([kept.users, kept.clusters]).toEqual([
    [{ name: "only", user: { token: "t" } }],
    [{ name: "only", cluster: { server: SERVER } }],
  ]);
});

test("a plugin that is allowed never prompts, and Argo CD's logins need the same leave", () => {
  const allowed: any = confined(kubeconfig(exec({ env: [{ name: "AWS_REGION", value: "eu" }] })), undefined, [AWS]);
  expect(allowed.users[0].user.exec).toMatchObject({ command: "aws", interactiveMode: "Never" });
  const ofArgocd = kubeconfigOfArgocd(SERVER, JSON.stringify({ awsAuthConfig: { clusterName: "prod" } }));
  expect(confined(ofArgocd, undefined, [AWS])).toContain('running "argocd-k8s-auth"');
  const plugin = { ...AWS, command: "argocd-k8s-auth", args: ["aws", "--cluster-name", "*"] };
  expect(confined(ofArgocd, undefined, [plugin])).toBeTypeOf("object");
});

test.for([
  ["prod-eu", ["prod-*"], true],
  ["prod-eu", ["prod"], false],
  ["in-cluster", ["*"], true],
  ["secret:team/east", ["*"], false],
  ["secret:team/east", ["secret:team/*"], true],
  ["secret:team-b/east", ["secret:team/*"], false],
] as const)("%s is among %j: %s", ([cluster, patterns, verdict]) => {
  expect(isAmong(cluster, patterns)).toBe(verdict);
});
