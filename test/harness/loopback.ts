import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";

export async function listenOnLoopback(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export async function closeServer(server: Server) {
  const closed = once(server.close(), "close");
  server.closeAllConnections();
  // That misses a connection in its TLS handshake, which a running agent would then keep open for good.
  const again = setInterval(() => server.closeAllConnections(), 50);
  await closed.finally(() => clearInterval(again));
}
