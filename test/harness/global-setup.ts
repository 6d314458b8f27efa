import type { TestProject } from "vitest/node";
import type { Address } from "./access.ts";
import { buildCommand } from "./build.ts";
import { startControlPlane } from "./control-plane.ts";

declare module "vitest" {
  interface ProvidedContext {
    address: Address;
    build: { command: string } | { error: string };
  }
}

export default async function setup(project: TestProject) {
  // A broken build fails the tests that run the command, and leaves the others to help find the cause.
  const building = buildCommand().then(
    (command) => ({ command }),
    (error) => ({ error: error.message }),
  );
  // A script that runs vitest many times starts one control plane for them all.
  const given = process.env.TEST_CONTROL_PLANE;
  const controlPlane = given
    ? { address: JSON.parse(given), stop: () => {} }
    : await startControlPlane({ controllers: true });
  project.provide("address", controlPlane.address);
  project.provide("build", await building);
  return () => controlPlane.stop();
}
