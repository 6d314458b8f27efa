import { test as base } from "./browser-fixture.ts";
import { startMiddlebox } from "./middlebox.ts";

export type Tunnel = Awaited<ReturnType<typeof startMiddlebox>> & { kubeconfig: string };

/** A middlebox in front of `proxy`. It stops first, or the proxy would wait for the handshakes that it has cut off. */
export const test = base.extend<{ tunnel: Tunnel }>({
  tunnel: async ({ proxy, controlPlane, user }, use) => {
    const tunnel = await startMiddlebox(proxy.url);
    await use({ ...tunnel, kubeconfig: controlPlane.kubeconfig(user, { server: tunnel.url }) });
    tunnel.stop();
  },
});
