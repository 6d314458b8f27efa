import type { Manifest } from "../../model/manifest.ts";
import { failure } from "../failures.ts";
import { CIPHERTEXT } from "./format.ts";
import { decodedData, leavesOf } from "./secrets.ts";

/** For values that have lost their `sops` block, or that a tool has copied out of an encrypted file. */
export function refuseCiphertext({ body, origin }: Manifest, mayHoldItPlain: boolean): void {
  if (![...decodedData(body), ...(mayHoldItPlain ? leavesOf(body) : [])].some((it) => CIPHERTEXT.test(it))) return;
  const remedy = "Encrypt the whole file with sops, and keep its `sops` block";
  throw failure("DecryptionFailed", origin, `this object holds SOPS ciphertext, which is never applied. ${remedy}.`);
}
