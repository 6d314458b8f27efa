import { generateKeyPairSync, verify } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { issueClientCertificate } from "../harness/certificates.ts";
import { client, failure, file, folder, test } from "../harness/git-client.ts";
import { relayTo, serve, serveTls } from "../harness/git-front.ts";
import type { GitServer } from "../harness/git-server.ts";
import { scratchDir } from "../harness/processes.ts";

const FILES = { f: "1" };

test.for(["canary", "canary\n", "canary\r\n", "\uFEFFcanary\r\n\r\n"])(
  "takes a token saved as %j",
  async (saved, { server, repo }) => {
    await repo.commit(FILES);
    server.setAuth({ username: "x-access-token", password: "canary" });
    expect(await client(repo.url, { auth: { token: file(saved) } }).files()).toEqual(FILES);
  },
);

test("takes basic auth and bearer tokens by Flux's and Argo CD's key names", async ({ server, repo }) => {
  await repo.commit(FILES);
  await client(repo.url, { auth: { from: folder({ bearerToken: "canary\n" }) } }).tip();
  expect(server.requests[0].headers.authorization).toBe("Bearer canary");
  server.setAuth({ username: "deploy", password: " canary " });
  const from = folder({ type: "git", url: repo.url, username: "deploy\r\n", password: " canary \r\n" });
  expect(await client(repo.url, { auth: { from } }).files()).toEqual(FILES);
  expect(await client(repo.url, { auth: { username: "deploy", password: from } }).files()).toEqual(FILES);
});

test.for([
  [{ from: { pasword: "canary" } }, "no key that holds credentials"],
  [{ token: { a: "canary", b: "canary" } }, "Name one with `key`"],
  [{ token: { token: "\n" } }, "is empty"],
] as const)("says what is wrong with %j", async ([written, words], { repo }) => {
  const auth = Object.fromEntries(Object.entries(written).map(([key, values]) => [key, folder(values)]));
  await expect(client(repo.url, { auth }).tip()).rejects.toMatchObject(failure("InputUnavailable", words));
});

test("follows a rotated token, and hides one that the server quotes", async ({ server, repo }) => {
  const id = await repo.commit(FILES);
  const token = file("canary-1");
  const sync = client(repo.url, { auth: { token } });
  server.setAuth({ username: "x-access-token", password: "canary-2" });
  await expect(sync.tip()).rejects.toMatchObject(failure("RepoAuthFailed", "Check the token"));
  writeFileSync(token.file, "canary-2");
  expect(await sync.tip()).toBe(id);
  const url = await serve((_, response) => response.end("0014ERR bad canary-2"));
  await expect(client(url, { auth: { token } }).tip()).rejects.toMatchObject(failure("RepoUnreachable", "bad ***"));
});

test("sends no token after a redirect to another origin", async ({ server, repo }) => {
  await repo.commit(FILES);
  const sent: unknown[] = [];
  const moved = await serve((request, response) => {
    sent.push(request.headers.authorization);
    response.writeHead(302, { location: repo.url + request.url }).end();
  });
  expect(await client(moved, { auth: { bearerToken: file("canary") } }).files()).toEqual(FILES);
  expect(sent).toContain("Bearer canary");
  expect(server.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
});

test("a pin cannot read what other credentials have fetched", async ({ server, repo }) => {
  const id = await repo.commit(FILES);
  const cacheDir = scratchDir("cache");
  server.setAuth({ username: "x-access-token", password: "right" });
  await client(repo.url, { auth: { token: file("right") }, cacheDir }).files();
  await client(repo.url.replace("//", "//x-access-token:right@"), { cacheDir }).files();
  for (const auth of [{}, { token: file("wrong") }])
    await expect(client(repo.url, { auth, cacheDir }).files(id)).rejects.toMatchObject(failure("RepoAuthFailed"));
});

test("trusts a private authority, and shows a client certificate", async ({ repo }) => {
  await repo.commit(FILES);
  const { url, ca, authority } = await serveTls(relayTo(repo.url), { requestCert: true });
  const { certFile, keyFile } = await issueClientCertificate(authority, "setpoint", []);
  await expect(client(url).tip()).rejects.toMatchObject(failure("RepoUnreachable", "auth.ca"));
  await expect(client(url, { auth: { ca: file("text") } }).tip()).rejects.toMatchObject(
    failure("RepoAuthFailed", "PEM"),
  );
  const from = folder({
    "ca.crt": ca.replaceAll("\n", "\r\n"),
    "tls.crt": readFileSync(certFile),
    "tls.key": readFileSync(keyFile),
  });
  expect(await client(url, { auth: { from } }).files()).toEqual(FILES);
});

describe("a GitHub App", () => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const pem = privateKey.export({ type: "pkcs1", format: "pem" }).toString();

  function isAppJwt(authorization = "") {
    const [header, claims, signature] = authorization.replace("Bearer ", "").split(".");
    const [{ alg }, { iss, iat, exp }] = [header, claims].map((it) =>
      JSON.parse(Buffer.from(it, "base64url").toString()),
    );
    const now = Date.now() / 1000;
    const isSigned = verify(
      "sha256",
      Buffer.from(`${header}.${claims}`),
      publicKey,
      Buffer.from(signature, "base64url"),
    );
    return isSigned && alg === "RS256" && iss === "7" && iat < now && now < exp && exp <= now + 600;
  }

  /** Serves Git and the API on one origin, as GitHub Enterprise Server does. */
  async function github(server: GitServer, lifeMs = 3_600_000) {
    const tokens: string[] = [];
    const url = await serve((request, response) => {
      if (!request.url!.startsWith("/api/v3/")) return relayTo(server.url)(request, response);
      if (!isAppJwt(request.headers.authorization)) return void response.writeHead(401).end();
      const call = `${request.method} ${request.url}`;
      if (call === "GET /api/v3/repos/team/shop/installation") return void response.end('{"id":42}');
      if (call !== "POST /api/v3/app/installations/42/access_tokens") return void response.writeHead(404).end();
      const token = `ghs_${tokens.length}`;
      tokens.push(token);
      server.setAuth({ username: "x-access-token", password: token });
      response.writeHead(201).end(JSON.stringify({ token, expires_at: new Date(Date.now() + lifeMs) }));
    });
    await (await server.createRepo("team/shop")).commit(FILES);
    return { url: `${url}/team/shop.git`, api: `${url}/api/v3`, tokens };
  }

  test("keeps its token until that is revoked", async ({ server }) => {
    const { url, api, tokens } = await github(server);
    const from = folder({
      githubAppID: "7\n",
      githubAppInstallationID: "42",
      githubAppPrivateKey: pem,
      githubAppBaseURL: api,
    });
    const sync = client(url, { auth: { from } });
    expect([await sync.files(), await sync.files(), tokens.length]).toEqual([FILES, FILES, 1]);
    server.setAuth({ username: "x-access-token", password: "other" });
    await expect(sync.tip()).rejects.toMatchObject(failure("RepoAuthFailed"));
    expect([await sync.files(), tokens.length]).toEqual([FILES, 2]);
  });

  test("finds its installation, and renews a token that is about to expire", async ({ server }) => {
    const { url, tokens } = await github(server, 60_000);
    const sync = client(url, { auth: { githubApp: { appId: "7", privateKey: file(pem) } } });
    expect([await sync.tip(), tokens.length]).toEqual([await sync.tip(), 1]);
    expect(tokens).toHaveLength(2);
  });

  test("is told of a wrong id or key", async ({ server }) => {
    const { url } = await github(server);
    const tip = (appId: string, key: string) =>
      client(url, { auth: { githubApp: { appId, privateKey: file(key) } } }).tip();
    await expect(tip("8", pem)).rejects.toMatchObject(failure("RepoAuthFailed", "no token (HTTP 401)"));
    await expect(tip("7", "text")).rejects.toMatchObject(failure("RepoAuthFailed", "cannot be read"));
  });

  test("takes an outage of the API for an outage, and not for a wrong key", async () => {
    const url = await serve((_, response) => response.writeHead(503).end());
    const auth = { githubApp: { appId: "7", privateKey: file(pem) } };
    await expect(client(`${url}/team/shop.git`, { auth }).tip()).rejects.toMatchObject(failure("RepoUnreachable"));
  });
});
