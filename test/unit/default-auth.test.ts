import type { RequestListener } from "node:http";
import { expect } from "vitest";
import { parseDefinition } from "../../src/settings/definition.ts";
import { parseSettings } from "../../src/settings/file.ts";
import type { SyncSettings } from "../../src/settings/schema.ts";
import { generatedSync } from "../../src/settings/validate.ts";
import { client, failure, file, folder, test } from "../harness/git-client.ts";
import { relayTo, serve, serveTls } from "../harness/git-front.ts";
import { submodule } from "../harness/repo.ts";

const parse = (settings: object) => parseSettings(JSON.stringify(settings), "setpoint.yaml");
const named = (entries: (string | object)[]) =>
  entries.map((it, index) => ({ name: `s${index}`, ...(typeof it === "string" ? { repo: it } : it) }));
const [A, B] = ["https://a.example/x.git", "https://b.example/x.git"];

test.for([
  [A, [{}, "https://A.example:443/y", B, "https://a.example:8443/x", "http://a.example/x"], [0, 1]],
  [undefined, [A, "https://a.example/y", "/srv/git", "file:///srv/git"], [0, 1]],
  [undefined, [A, "http://a.example/x"], [0]],
  [undefined, [{ repo: B, auth: {} }, A], [1]],
  ["git@a.example:x.git", [A, "ssh://git@a.example:2222/x"], [0]],
  [undefined, [B, A], []],
  [undefined, [A, "https://a.example:8443/x"], []],
  [undefined, ["http://a.example/x"], []],
  [undefined, ["http://a.example/x", B], []],
  ["git@a.example:x.git", [B], []],
  ["http://a.example/x", [{}, B], []],
  ["http://a.example/x", [{ auth: { token: { env: "OWN" } } }], [0]],
] as const)("with the default %s, of %j the token goes to %j", ([repo, entries, expected]) => {
  const defaults = { repo, auth: { token: { env: "TOKEN" } } };
  const holders = (syncs: readonly SyncSettings[]) =>
    syncs.flatMap((sync, index) => (sync.repo.startsWith("http") && sync.auth?.token ? [index] : []));
  expect(holders(parse({ defaults, syncs: named([...entries]) }).syncs)).toEqual(expected);
  const templates = named([...entries]).map((it) => ({ ...it, name: undefined, folders: ["*"] }));
  const generators = parse({ defaults, generators: templates }).generators!;
  expect(holders(generators.map(({ sample }) => sample))).toEqual(expected);
  expect(holders(generators.map((it) => generatedSync(it, "shop") as SyncSettings))).toEqual(expected);
});

/** Lets in only who brings a login, and notes each. */
function guarded(url: string) {
  const logins: string[] = [];
  const listener: RequestListener = (request, response) => {
    if (!request.headers.authorization) return void response.writeHead(401).end();
    logins.push(request.headers.authorization);
    relayTo(url)(request, response);
  };
  return { logins, listener };
}

test.for(["token", "from"])("a server that is denied the default %s is told why", async (key, { repo }) => {
  await repo.commit({ f: "1" });
  const [own, others] = [guarded(repo.url), guarded(repo.url)];
  const [home, otherPort] = [await serveTls(own.listener), await serveTls(others.listener)];
  const plain = await serve(others.listener);
  const ca = home.ca + otherPort.ca;
  const auth =
    key === "from"
      ? { from: folder({ username: "deploy", password: "canary", "ca.crt": ca }) }
      : { username: "deploy", token: file("canary"), ca: file(ca) };
  const read = (defaultRepo?: string) =>
    parse({ defaults: { repo: defaultRepo, auth }, syncs: named([home.url, otherPort.url, plain]) }).syncs.map((sync) =>
      client(sync.repo, { auth: sync.auth })
        .files()
        .catch((error) => error),
    );
  expect(await Promise.all(read(home.url))).toMatchObject([
    { f: "1" },
    failure("RepoAuthFailed", `go only to ${home.url}. Give the sync its own`),
    failure("RepoAuthFailed", "not sent over plain HTTP"),
  ]);
  expect((await Promise.all(read()))[1]).toMatchObject(failure("RepoAuthFailed", "Name theirs in `defaults.repo`"));
  expect(others.logins).toEqual([]);
});

test("a definition does not inherit a token for plain HTTP", async ({ repo }) => {
  const { logins, listener } = guarded(repo.url);
  const defaults = { repo: await serve(listener), auth: { token: file("canary") } };
  const configMap = { metadata: { name: "team" }, data: { "sync.yaml": "name: team" } };
  const tenants = [
    { name: "team", serviceAccounts: ["team/deployer"], allowedNamespaces: ["*"], allow: ["defaultRepo"] },
  ];
  const { settings } = parseDefinition(configMap, parse({ allowDefinitions: true, defaults, tenants })) as any;
  await expect(client(settings.repo, { auth: settings.auth }).tip()).rejects.toThrow("not sent over plain HTTP");
  expect(logins).toEqual([]);
});

test("a submodule on another origin is told why it has no credentials", async ({ repo }) => {
  const { logins, listener } = guarded(repo.url);
  const modules = `[submodule "a"]\npath = a\nurl = ${await serve(listener)}/a.git\n`;
  await repo.commit({ ".gitmodules": modules, a: submodule("1".repeat(40)) });
  await expect(client(repo.url, { auth: { token: file("canary") } }).files()).rejects.toThrow("only to the origin");
  expect(logins).toEqual([]);
});
