import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect as connectTcp, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { once } from "node:events";
import { pipeline } from "node:stream";
import { onTestFinished, vi } from "vitest";
import { core } from "../../src/kube/api.ts";
import { connect } from "../../src/kube/cluster.ts";
import { proxyFor } from "../../src/kube/pool.ts";
import { createAuthority, issueLoopbackCertificate } from "../harness/certificates.ts";
import { builtCommand, expect, test } from "../harness/fixtures.ts";
import { closeServer, listenOnLoopback } from "../harness/loopback.ts";
import { configMap } from "../harness/objects.ts";
import { scratchDir } from "../harness/processes.ts";
import { startProxy } from "../harness/proxy.ts";
import { inTerminal } from "../harness/terminal.ts";

const call = { signal: new AbortController().signal };
const apiVersion = "client.authentication.k8s.io/v1";

function open(kubeconfig: string) {
  const cluster = connect({ kubeconfig });
  onTestFinished(() => cluster.close());
  return {
    ...cluster,
    read: (options = {}) => cluster.api.get(core("namespaces", "", "default"), { ...call, ...options }),
  };
}

function plugin(status: object, { before = "", ...fields }: Record<string, unknown> = {}) {
  const log = join(scratchDir("plugin"), "calls");
  const script = `${before as string} printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> ${log}; printf %s "$ANSWER"`;
  const env = [{ name: "ANSWER", value: JSON.stringify({ apiVersion, kind: "ExecCredential", status }) }];
  const calls = () =>
    readFileSync(log, "utf8")
      .trim()
      .split("\n")
      .map((it) => JSON.parse(it));
  return { calls, user: { exec: { apiVersion, command: "sh", args: ["-c", script], env, ...fields } } };
}

/** The API server behind a certificate for these names, which an intermediate authority has issued. */
async function front(controlPlane, names: string) {
  const authority = await createAuthority(await createAuthority());
  const proxy = await startProxy({ ...controlPlane, serving: await issueLoopbackCertificate(authority, names) });
  onTestFinished(() => proxy.stop());
  const ca = { "certificate-authority-data": readFileSync(authority.certFile, "base64") };
  return { server: proxy.url, port: Number(new URL(proxy.url).port), ca };
}

test("trusts an intermediate authority, and no other", async ({ controlPlane, user }) => {
  const { server, ca } = await front(controlPlane, "IP:127.0.0.1");
  await open(controlPlane.kubeconfig(user, { server, cluster: ca })).read();
  await expect(open(controlPlane.kubeconfig(user, { server })).read()).rejects.toThrow(/certificate/);
});

test("checks the server's own address through a proxy", async ({ controlPlane, user }) => {
  let tunnels = 0;
  const through = async (names: string, cluster = {}) => {
    const { server, port, ca } = await front(controlPlane, names);
    const proxy = createServer().on("connect", (_, socket) => {
      tunnels++;
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connectTcp(port, "127.0.0.1"), socket, () => {});
    });
    onTestFinished(() => void proxy.close());
    const proxyUrl = `http://localhost:${await listenOnLoopback(proxy)}`;
    return open(
      controlPlane.kubeconfig(user, { server, cluster: { ...ca, ...cluster, "proxy-url": proxyUrl } }),
    ).read();
  };
  await through("IP:127.0.0.1");
  await through("DNS:api.test", { "tls-server-name": "api.test" });
  await expect(through("DNS:localhost")).rejects.toThrow(/altnames/);
  expect(tunnels).toBeGreaterThanOrEqual(3);
});

test("leaves the server's name to a SOCKS proxy, and gives up on one that hangs", async ({ controlPlane, user }) => {
  let asked = "";
  const proxy = createTcpServer((socket) => {
    onTestFinished(() => void socket.destroy());
    socket.once("data", () => socket.on("data", (data) => (asked += data.toString())).write(Buffer.of(5, 0)));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const cluster = { "proxy-url": `socks5://127.0.0.1:${(proxy.address() as { port: number }).port}` };
  const server = controlPlane.url.replace("127.0.0.1", "localhost");
  const { read } = open(controlPlane.kubeconfig(user, { server, cluster }));
  await expect(read({ timeoutMs: 100 })).rejects.toThrow("no answer");
  await expect.poll(() => asked).toContain("localhost");
});

test.for([
  ["https://10.96.0.1", ".svc, 10.96.0.0/12", false],
  ["https://10.96.0.1", "10.0.0.0/16,10.96.0.1/99,0.1", true],
  ["https://10.96.0.1", "10.96.0.1:443", false],
  ["https://10.96.0.1:6443", "10.96.0.1:443", true],
  ["https://[fd00::1]", "fd00::/108", false],
  ["https://[fd00::1]", "fd00:0::1", false],
  ["https://api.corp.test", "CORP.test", false],
  ["https://api.corp.test", "*.corp.test", false],
  ["https://api.corp.test", "orp.test,", true],
  ["https://api.corp.test", "other.test,*", false],
  ["https://127.0.0.1:6443", "", false],
] as const)("%s with NO_PROXY=%s takes the proxy: %s", ([server, NO_PROXY, isProxied]) => {
  const proxy = proxyFor(new URL(server), { HTTPS_PROXY: "proxy.test:3128", NO_PROXY });
  expect(proxy).toBe(isProxied ? "http://proxy.test:3128" : undefined);
});

test("sends no credential over plain HTTP, and keeps the server's path", async ({ controlPlane, user }) => {
  const seen: unknown[] = [];
  const plain = createServer(({ url, headers }, response) => {
    seen.push([url, headers.authorization]);
    response.end("{}");
  });
  onTestFinished(() => closeServer(plain));
  await open(
    controlPlane.kubeconfig(user, { server: `http://127.0.0.1:${await listenOnLoopback(plain)}/k8s/c1/` }),
  ).read();
  expect(seen).toEqual([["/k8s/c1/api/v1/namespaces/default", undefined]]);
});

test("impersonates with every field, and takes an empty one for unset", async ({ controlPlane, user }) => {
  const extra = { "example.com/scope": ["a", "b"] };
  const as = { as: "jo", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": extra };
  const { api } = open(controlPlane.kubeconfig({ token: controlPlane.token(user), tokenFile: "", ...as }));
  const reviews = { apiVersion: "authentication.k8s.io/v1", plural: "selfsubjectreviews", namespace: "" };
  expect(await api.create(reviews, { apiVersion: reviews.apiVersion, kind: "SelfSubjectReview" }, call)).toMatchObject({
    status: { userInfo: { username: "jo", uid: "7", groups: ["x", "y", "system:authenticated"], extra } },
  });
});

test("uses an OIDC id token as it is, and spends no refresh token", async ({ controlPlane, user }) => {
  const config = {
    "id-token": controlPlane.token(user),
    "refresh-token": "once",
    "client-id": "kubectl",
    "idp-issuer-url": controlPlane.url,
  };
  const cluster = open(controlPlane.kubeconfig({ "auth-provider": { name: "oidc", config } }));
  expect((await cluster.self(call)).username).toBe(user);
});

test("runs an exec plugin again when its credential expires, and not before", async ({ controlPlane, user }) => {
  vi.useFakeTimers({ toFake: ["Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const token = controlPlane.token(user);
  const plugins = [plugin({ token }), plugin({ token, expirationTimestamp: new Date(Date.now() + 10_000) })];
  const clusters = plugins.map((it) => open(controlPlane.kubeconfig(it.user)));
  const runsAfter = async (ms: number) => {
    vi.advanceTimersByTime(ms);
    await Promise.all(clusters.map((it) => it.read()));
    return plugins.map((it) => it.calls().length);
  };
  expect(await runsAfter(0)).toEqual([1, 1]);
  expect(await runsAfter(5000)).toEqual([1, 1]);
  expect(await runsAfter(6000)).toEqual([1, 2]);
  expect(await runsAfter(120_000)).toEqual([1, 3]);
});

test("tells an exec plugin of the cluster, and takes its certificate", async ({ controlPlane, user }) => {
  const [clientCertificateData, clientKeyData] = Object.values(await controlPlane.clientCertificate(user)).map((file) =>
    readFileSync(file, "utf8"),
  );
  const it = plugin({ clientCertificateData, clientKeyData }, { provideClusterInfo: true, before: "cat;" });
  const cluster = {
    "certificate-authority-data": undefined,
    "certificate-authority": controlPlane.authority.certFile,
    "tls-server-name": "localhost",
    extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audience: "prod" } }],
  };
  expect((await open(controlPlane.kubeconfig(it.user, { cluster })).self(call)).username).toBe(user);
  expect(it.calls()[0].spec).toEqual({
    interactive: false,
    cluster: {
      server: controlPlane.url,
      "certificate-authority-data": btoa(controlPlane.ca),
      "tls-server-name": "localhost",
      config: { audience: "prod" },
    },
  });
});

test("says why an exec plugin gave nothing, and prefers a token to it", async ({ controlPlane, user }) => {
  const read = (entry: object) => open(controlPlane.kubeconfig(entry)).read();
  const missing = plugin({}, { command: "no-such-plugin", installHint: "Get it first." }).user;
  await expect(read(missing)).rejects.toThrow("no-such-plugin is not installed. Get it first.");
  await expect(read(plugin({}, { before: "echo Log in. >&2; exit 1;" }).user)).rejects.toThrow("Log in.");
  await expect(read(plugin({}).user)).rejects.toThrow("neither a token");
  await read({ ...missing, token: controlPlane.token(user) });
});

test("lets an exec plugin ask at a terminal", async ({ repo, setpoint, controlPlane, user }) => {
  const before = 'echo "Code?" >&2; read code; [ "$code" = 123 ] || exit 1;';
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(plugin({ token: controlPlane.token(user) }, { before }).user);
  await repo.commit({ "a.yaml": configMap("a") });
  const terminal = inTerminal(builtCommand(), setpoint, { columns: 80 }, ["sync", "--config", setpoint.config]);
  await expect.poll(terminal.screen).toContain("Code?");
  terminal.type("123\n");
  expect((await terminal.exited).code).toBe(0);
});
