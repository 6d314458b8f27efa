import { clockTime, type Part, type Phrase } from "../../model/phrase.ts";
import { shortId } from "../../model/source.ts";
import { printable } from "../../model/text.ts";
import { sizeOf, type Item, type List, type Notice, type Tone } from "../../steer/notices/notice.ts";
import { paint, type Style } from "../terminal.ts";
import { hang, relative, wrap } from "./layout.ts";

const STYLES: Record<Tone, Style> = { good: "green", busy: "cyan", warn: "yellow", bad: "red", calm: "bold" };

export function plain(phrase: Phrase): string {
  return printable(phrase.map(partText).join(""), 4000);
}

function partText(part: Part): string {
  if (typeof part === "string") return part;
  if ("time" in part) return relative(part.time);
  if ("at" in part) return `${clockTime(part.at)} (${relative(part.at)})`;
  if ("commit" in part) return shortId(part.commit);
  if ("code" in part) return `"${part.code}"`;
  return "sync" in part ? part.label : (part.label ?? part.object);
}

export function noticeLines({ tone, title, paragraphs, list }: Notice, width: number, mostItems = Infinity): string[] {
  return [
    "",
    wrap(paint(STYLES[tone], printable(title)), width),
    ...paragraphs.map((it) => hang("  ", 2, plain(it), width)),
    ...(list ? listTexts(list, mostItems) : []).map((text) => hang("  - ", 4, text, width)),
  ];
}

function listTexts(list: List, most: number): string[] {
  const shown = list.items.slice(0, most).map(itemText);
  const more = sizeOf(list) - shown.length;
  return more > 0 ? [...shown, `and ${more} more${list.items.length > most ? ", which -o json lists" : ""}`] : shown;
}

function itemText({ action, code, text }: Item): string {
  return plain([action ? `${action} ` : "", code ? `${code}: ` : "", ...text]);
}
