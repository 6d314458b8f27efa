import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import type { SecureContextOptions } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { proxyOf } from "../net/proxy.ts";
import { trustingAlso } from "../net/trust.ts";

/** TCP's keep-alive. It keeps a NAT from forgetting a connection, but a proxy answers it in the server's place. */
export const PROBE_AFTER_MS = 15_000;
/** Within a pass, a connection is used again sooner than this. */
const IDLE_AFTER_MS = 500;
const KEPT_ALIVE = { keepAlive: true, keepAliveMsecs: PROBE_AFTER_MS, noDelay: true };
const THIS_MACHINE = "localhost,127.0.0.0/8,::1";

const freedMs = new WeakMap<Duplex, number>();

/** The proxy that kubectl would take from the environment. */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  return proxyOf(server, env, THIS_MACHINE);
}

export function poolFor(server: URL, proxy: string | undefined, ca: SecureContextOptions["ca"]): http.Agent {
  return agentFor(server, proxy, ca).on("free", (socket: Duplex) => freedMs.set(socket, performance.now()));
}

export function hasLainIdle(socket: Duplex): boolean {
  return performance.now() - (freedMs.get(socket) ?? Infinity) > IDLE_AFTER_MS;
}

/** The pool's next connection is then a new one, or one that has just answered. */
export function closeIdle({ freeSockets }: http.Agent): void {
  for (const socket of Object.values(freeSockets).flat()) if (socket && hasLainIdle(socket)) socket.destroy();
}

/** As in kubectl, the cluster's `ca` also vouches for an HTTPS proxy. */
function agentFor(server: URL, proxy: string | undefined, ca: SecureContextOptions["ca"]): http.Agent {
  if (!proxy) return new (server.protocol === "http:" ? http : https).Agent(KEPT_ALIVE);
  if (!proxy.startsWith("socks")) return new HttpsProxyAgent(proxy, { ...KEPT_ALIVE, secureContext: trustingAlso(ca) });
  // The name of a private cluster resolves only at the far end, which is where kubectl has it resolved.
  return new SocksProxyAgent(proxy.replace(/^socks5:/, "socks5h:"), KEPT_ALIVE);
}
