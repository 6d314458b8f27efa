import http from "node:http";
import https from "node:https";
import type { SecureContextOptions } from "node:tls";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SocksProxyAgent } from "socks-proxy-agent";
import { trustingAlso } from "../net/trust.ts";
import { proxyOf } from "../plan/proxy.ts";

const KEPT_ALIVE = { keepAlive: true, keepAliveMsecs: 15_000, noDelay: true };
const THIS_MACHINE = "localhost,127.0.0.0/8,::1";

/** The proxy that kubectl would take from the environment. */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  return proxyOf(server, env, THIS_MACHINE);
}

/** As in kubectl, the cluster's `ca` also vouches for an HTTPS proxy. */
export function poolFor(server: URL, proxy: string | undefined, ca: SecureContextOptions["ca"]): http.Agent {
  if (!proxy) return new (server.protocol === "http:" ? http : https).Agent(KEPT_ALIVE);
  if (!proxy.startsWith("socks")) return new HttpsProxyAgent(proxy, { ...KEPT_ALIVE, secureContext: trustingAlso(ca) });
  // The name of a private cluster resolves only at the far end, which is where kubectl has it resolved.
  return new SocksProxyAgent(proxy.replace(/^socks5:/, "socks5h:"), KEPT_ALIVE);
}
