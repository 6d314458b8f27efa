import { BlockList, isIP } from "node:net";

/** The proxy that the environment names for the URL, if any. `direct` adds to `NO_PROXY`. */
export function proxyOf(url: URL, env: NodeJS.ProcessEnv, direct = ""): string | undefined {
  const setting = (name: string): string => env[name.toUpperCase()] || env[name] || "";
  const proxy = setting(url.protocol === "http:" ? "http_proxy" : "https_proxy");
  if (!proxy || isExempt(url, `${direct},${setting("no_proxy")}`)) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

/** Whether `NO_PROXY` exempts the URL, as Go reads it: address ranges count, and a domain covers its subdomains. */
function isExempt(url: URL, noProxy: string): boolean {
  const host = unbracketed(url.hostname);
  const port = url.port || (url.protocol === "http:" ? "80" : "443");
  return noProxy
    .toLowerCase()
    .split(/[,\s]+/)
    .some((entry) => {
      const [, name = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
      if (name === "" || onlyPort !== port) return false;
      return name === "*" || (isIP(host) ? isInRange(host, unbracketed(name)) : isInDomain(host, name));
    });
}

function isInDomain(host: string, domain: string): boolean {
  return host === domain || host.endsWith(`.${domain.replace(/^\*?\./, "")}`);
}

function isInRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const [, start = range, bits = width] = /^(.*)\/(\d+)$/.exec(range) ?? [];
  if (isIP(start) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(start, Number(bits), family);
  return list.check(address, family);
}

function unbracketed(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
