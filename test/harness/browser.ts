import { chromium, type BrowserContextOptions } from "playwright-core";
import type { Setpoint } from "./setpoint.ts";
import { locate } from "./tools.ts";
import { waitFor } from "./wait.ts";

export async function startBrowser() {
  const executablePath = locate("chromium");
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  return {
    /** A tab with storage of its own. `problems` has uncaught errors, breaches of the policy, and outside requests. */
    async open(url: string, options: BrowserContextOptions = {}) {
      const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
      const problems: string[] = [];
      page.on("pageerror", (error) => problems.push(error.message));
      page.on("console", (line) => /Content Security|Trusted/i.test(line.text()) && problems.push(line.text()));
      page.on("request", (it) => it.url().startsWith(new URL(url).origin) || problems.push(it.url()));
      /** All that the server has sent. */
      const received: string[] = [];
      page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => received.push(String(payload))));
      await page.goto(url);
      return { page, problems, received };
    },
    close: () => browser.close(),
  };
}

export type Browser = Awaited<ReturnType<typeof startBrowser>>;

/** Starts `setpoint ui`, and gives the address that it prints. */
export async function startUi(setpoint: Setpoint, ...args: string[]) {
  const process = setpoint.spawn("ui", ...args);
  const url = await waitFor("the page's address", () => /^http\S+(?=\n)/.exec(process.stdout())?.[0], {
    explain: process.stderr,
  });
  return { ...process, url };
}
