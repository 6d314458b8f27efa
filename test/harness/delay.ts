import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP proxy on loopback that puts a server this far away. A new connection costs a round trip, as TCP's handshake does. */
export async function startDelay(target: string, roundTripMs: number) {
  const { protocol, port } = new URL(target);
  const sockets = new Set<Socket>();
  const later = (work: () => void, ms = roundTripMs / 2) => (ms > 0 ? void setTimeout(work, ms) : work());
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.on("error", () => {}));
      from.on("close", () => later(() => sockets.delete(from) && to.end()));
      later(() => from.on("data", (chunk) => later(() => to.write(chunk))), roundTripMs);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `${protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop(this: void) {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
