import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, vi } from "vitest";
import { client, failure, file, test } from "../harness/git-client.ts";
import { relayTo, serve } from "../harness/git-front.ts";
import type { Repo } from "../harness/git-server.ts";
import { startSshd } from "../harness/sshd.ts";

describe("an address that redirects only its listing, as GitLab's without .git does", () => {
  async function gitlab(repo: Repo) {
    const site = { target: new URL(repo.url).pathname, url: "" };
    const origin = await serve((request, response) => {
      if (!request.url!.startsWith("/shop/")) return relayTo(new URL(repo.url).origin)(request, response);
      if (request.method === "POST") return void response.writeHead(404).end();
      response.writeHead(301, { location: request.url!.replace("/shop", site.target) }).end("Moved");
    });
    return Object.assign(site, { url: `${origin}/shop` });
  }

  test("keeps syncing after a large commit, and after a refusal", async ({ server, repo }) => {
    await repo.commit({ f: "1" });
    server.setAuth({ username: "x-access-token", password: "canary" });
    const sync = client((await gitlab(repo)).url, { auth: { token: file("canary") } });
    await sync.files();
    await repo.commit({ f: "2", large: randomBytes(5 * 1024 * 1024) });
    expect((await sync.files()).f).toBe("2");
    const id = await repo.commit({ f: "3", large: null });
    server.setAuth({ username: "x-access-token", password: "other" });
    await expect(sync.files(id)).rejects.toMatchObject(failure("RepoAuthFailed"));
    server.setAuth();
    expect(await sync.files(id)).toEqual({ f: "3" });
  });

  test("follows the redirect when it changes", async ({ server, repo }) => {
    const other = await server.createRepo();
    await Promise.all([repo.commit({ f: "1" }), other.commit({ f: "2" })]);
    const site = await gitlab(repo);
    const sync = client(site.url);
    await sync.files();
    site.target = new URL(other.url).pathname;
    expect(await sync.files()).toEqual({ f: "2" });
  });
});

describe("a server that asks for a pause", () => {
  test.for([
    [429, () => "120", 120],
    [503, () => new Date(Date.now() + 121_000).toUTCString(), 120],
    [429, () => "31536000", 600],
  ] as const)("gets no request until it is over (%$)", async ([status, header, seconds], { repo }) => {
    const id = await repo.commit({ f: "1" });
    let requests = 0;
    const url = await serve((request, response) =>
      ++requests > 1
        ? relayTo(repo.url)(request, response)
        : response.writeHead(status, { "retry-after": header() }).end(),
    );
    const clock = vi.spyOn(performance, "now").mockReturnValue(0);
    onTestFinished(() => clock.mockRestore());
    const sync = client(url);
    const refusal = { ...failure("RepoUnreachable", `HTTP ${status}`), retry: true };
    await expect(sync.tip()).rejects.toMatchObject(refusal);
    clock.mockReturnValue(seconds * 500);
    await expect(sync.tip()).rejects.toMatchObject(refusal);
    await expect(sync.files(id)).rejects.toMatchObject(refusal);
    expect(requests).toBe(1);
    clock.mockReturnValue(seconds * 1000 + 1001);
    expect(await sync.files()).toEqual({ f: "1" });
  });
});

/** Stands between the client and the server at `url`, as a firewall does. */
async function middlebox(url: string) {
  const target = new URL(url);
  const sockets: Socket[] = [];
  const box = { url, connections: 0, delayMs: 0, forget: () => sockets.forEach((it) => it.removeAllListeners("data")) };
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: Number(target.port), host: "127.0.0.1", noDelay: true });
    box.connections++;
    sockets.push(near, far);
    near.on("error", () => {}).on("data", (bytes) => far.write(bytes));
    far.on("error", () => {}).on("data", (bytes) => void sleep(box.delayMs).then(() => near.write(bytes)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  box.url = url.replace(`:${target.port}`, `:${(server.address() as AddressInfo).port}`);
  return box;
}

describe.each(["HTTP", "SSH"])("over %s", (protocol) => {
  async function through(repo: Repo, reuseMs: number) {
    const sshd = protocol === "SSH" ? await startSshd() : undefined;
    onTestFinished(() => sshd?.stop());
    const box = await middlebox(sshd?.urlOf(repo.dir) ?? repo.url);
    const auth = sshd && { sshKey: file(sshd.key.text), knownHosts: file(`* ${sshd.hostKeys[0].pub}`) };
    return { box, sync: client(box.url, { auth, reuseMs }) };
  }

  test("a poll gets past kept connections that were dropped without a word", async ({ repo }) => {
    const id = await repo.commit({ f: "1" });
    // So many refs are listed by several requests at once, which leaves several connections.
    writeFileSync(
      join(repo.dir, "packed-refs"),
      Array.from({ length: 2000 }, (_, n) => `${id} refs/pull/${n}/head\n`).join(""),
    );
    const { box, sync } = await through(repo, 100);
    await sync.files("main");
    await sync.tip("main");
    box.forget();
    const kept = box.connections;
    await repo.commit({ f: "2" });
    expect(await sync.files("main")).toEqual({ f: "2" });
    expect(box.connections).toBeGreaterThan(kept);
  });

  test("a server that has become slow is waited for", async ({ repo }) => {
    await repo.commit({ f: "1" });
    const { box, sync } = await through(repo, 20);
    await sync.files();
    box.delayMs = 150;
    await repo.commit({ f: "2" });
    expect(await sync.files()).toEqual({ f: "2" });
  });
});
