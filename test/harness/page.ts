import type { Locator, Page } from "playwright-core";
import { expect } from "./fixtures.ts";
import { clusterRole, roleBinding } from "./objects.ts";

export const text = (locator: Locator) => expect.poll(async () => (await locator.allTextContents()).join("\n"));
export const press = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole("button", { name, exact: true }).click();
export const panelOf = (page: Page) => page.getByRole("complementary", { name: /\// });
export const row = (page: Page, name: string) => page.getByRole("treeitem").filter({ hasText: new RegExp(`^${name}`) });
export const show = (page: Page, part: string) =>
  panelOf(page).getByRole("navigation").getByRole("link", { name: part }).click();
export const at = (url: string, params: Record<string, string>) =>
  `${url}&${new URLSearchParams({ sync: "app", ...params }).toString()}`;

/** From now on the command may read workloads and statuses, but no Secret, Event or log. */
export async function becomeReader({ cluster, controlPlane, setpoint, ns }, ...more: string[]) {
  const guest = controlPlane.claimGuest();
  const resources = ["configmaps", "leases", "deployments", "replicasets", "pods", "services", ...more];
  await cluster.create(clusterRole(ns, [{ apiGroups: ["*"], resources, verbs: ["get", "list", "watch"] }]));
  for (const namespace of [ns, setpoint.namespace])
    await cluster.create(roleBinding("reader", ns, { kind: "User", name: guest }, { namespace }));
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(guest);
}
