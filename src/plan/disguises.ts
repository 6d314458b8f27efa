import { hash } from "node:crypto";
import { unescape } from "node:querystring";

export const HIDDEN = "[hidden]";
/** A shorter secret may well equal a field's name. */
export const SHORTEST_SECRET_KEY = 10;

const DIGESTS = ["md5", "sha1", "sha256", "sha512"];
/** Anything shorter turns up in unrelated text. */
const SHORTEST = 8;
const ENCODED = /[\w+/-]{8,}={0,6}/g;
const BASE32_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const WORD = /[^\s"'`=:;,@/&?()[\]{}<>]+/g;
const FIELD_NAME = /^(?:- )?[\w./-]+: /;
const PASSWORD_HASH = /\$2[aby]\$\d\d\$[\w./]{53}/g;

/** Also hides base64, base32 or hex of a longer text that has a secret in it, such as `user:password`, however often it was encoded. */
export function withEncoded(hide: (text: string) => string): (text: string) => string {
  const hideAll = (text: string): string => hide(text.replaceAll(ENCODED, unlessEncoded));
  const holdsSecret = (decoded: string): boolean => !decoded.includes("\uFFFD") && hideAll(decoded) !== decoded;
  const unlessEncoded = (token: string): string => (decodings(token).map(String).some(holdsSecret) ? HIDDEN : token);
  return hideAll;
}

function decodings(token: string): Buffer[] {
  return [
    Buffer.from(token, "base64"),
    ...(/^[a-z2-7]+=*$/i.test(token) ? [fromBase32(token)] : []),
    ...(/^[\da-f]+$/i.test(token) ? [Buffer.from(token, "hex")] : []),
  ];
}

function fromBase32(token: string): Buffer {
  const digits = token.toUpperCase().replaceAll("=", "");
  const bits = digits.replaceAll(/./g, (digit) => BASE32_DIGITS.indexOf(digit).toString(2).padStart(5, "0"));
  return Buffer.from((bits.match(/.{8}/g) ?? []).map((byte) => Number.parseInt(byte, 2)));
}

/** Hides what templates make of secret values: another case, other punctuation, URL escapes, a part, a shuffle or a digest. */
export function disguiseHider(secrets: ReadonlySet<string>): (text: string) => string {
  const wholes = [...secrets].map(essence).filter(({ length }) => length >= SHORTEST);
  // The words of a whole configuration file are too common to be hidden one by one.
  const oneLiners = [...secrets].filter((it) => !it.trim().includes("\n"));
  // A decrypted line counts as a secret, and its "password" or "namespace" is in many a message.
  const values = oneLiners.map((it) => essence(it.replace(FIELD_NAME, "")));
  const digests = [...secrets].flatMap((it) => DIGESTS.map((algorithm) => hash(algorithm, it)));
  const origins = [...values, ...digests].join(" ");
  const isPart = (word: string): boolean => essence(word).length >= SHORTEST && origins.includes(essence(word));
  const isShuffled = anagramTest(values);
  const isDerived = (word: string): boolean => isPart(word) || isShuffled(word);
  // What stands next to a recognised part may be the rest of it.
  const unlessDerived = (run: string): string => (isShuffled(run) || run.match(WORD)?.some(isDerived) ? HIDDEN : run);
  if (secrets.size === 0) return (text) => text;
  return (text) => withoutWholes(text, wholes).replaceAll(PASSWORD_HASH, HIDDEN).replaceAll(/\S+/g, unlessDerived);
}

function anagramTest(essences: readonly string[]): (text: string) => boolean {
  const long = essences.filter(({ length }) => length >= SHORTEST);
  const [lengths, anagrams] = [new Set(long.map(({ length }) => length)), new Set(long.map(sortedLetters))];
  return (text) => {
    const letters = text.length < SHORTEST ? "" : essence(text);
    return lengths.has(letters.length) && anagrams.has(sortedLetters(letters));
  };
}

function sortedLetters(text: string): string {
  return text.split("").toSorted().join("");
}

/** Hides the words over which one of the essences is spread, and leaves the rest of a message readable. */
function withoutWholes(text: string, wholes: readonly string[]): string {
  const letters = text.split(/\s+/).map(essence).join("");
  const found = wholes.filter((it) => letters.includes(it));
  if (found.length === 0) return text;
  const covered = new Uint8Array(letters.length);
  for (const whole of found)
    for (let at = letters.indexOf(whole); at >= 0; at = letters.indexOf(whole, at + 1))
      covered.fill(1, at, at + whole.length);
  let end = 0;
  return text.replaceAll(/\S+/g, (run) => {
    const start = end;
    end += essence(run).length;
    return covered.subarray(start, end).includes(1) ? HIDDEN : run;
  });
}

function essence(text: string): string {
  return unescape(text)
    .toLowerCase()
    .replaceAll(/[^\p{L}\p{N}]/gu, "");
}
