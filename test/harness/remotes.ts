// oxlint-disable no-empty-pattern -- vitest reads a fixture's dependencies from the pattern
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { test as base } from "./fixtures.ts";
import { openRemote, type Remote } from "./remote.ts";

interface Fixtures {
  eastPlane: ControlPlane;
  /** It takes the credentials of `eastPlane`. */
  westPlane: ControlPlane;
  east: Remote;
  west: Remote;
}

/** The tests of one file share two more control planes, with no controllers. Each starts when it is first asked for. */
export const test = base.extend<Fixtures>({
  eastPlane: [
    async ({}, use) => {
      const plane = await startControlPlane();
      await use(plane);
      await plane.stop();
    },
    { scope: "file" },
  ],
  westPlane: [
    async ({ eastPlane }, use) => {
      const plane = await startControlPlane({ twin: eastPlane.address });
      await use(plane);
      await plane.stop();
    },
    { scope: "file" },
  ],
  east: async ({ eastPlane, ns }, use) => {
    const remote = await openRemote("east", eastPlane, `${ns}-agent`, ns);
    await use(remote);
    await remote.close();
  },
  west: async ({ westPlane, ns }, use) => {
    const remote = await openRemote("west", westPlane, `${ns}-agent`, ns);
    await use(remote);
    await remote.close();
  },
});
