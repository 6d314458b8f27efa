// From what a node sends to lines that are safe to show, each of them once.

import { printable, timestamp } from "../model/text.ts";

export const LONGEST_LINE = 65_536;
/** Enough for the time in front, and to tell that the rest is too long. */
const LONGEST_RAW_LINE = LONGEST_LINE + 64;
const STAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)(?: |$)/;
// oxlint-disable-next-line no-control-regex
const COLOURS = /\u001B\[[\d;:]*[mK]/g;
const NOT_PLAIN = /[^\t -~]/;

export interface StampedLine {
  readonly time: string;
  readonly text: string;
}

/** Keeps only the start of a line that is too long, however long it gets. */
export class LineSplitter {
  /** What has come after the last line break. */
  rest = "";

  push(text: string): string[] {
    const lines = text.split("\n");
    lines[0] = this.rest + lines[0];
    this.rest = lines.pop()?.slice(0, LONGEST_RAW_LINE) ?? "";
    return lines;
  }
}

/** Undefined for a line with no time, which is the node's own word, such as that it has lost the log. */
export function parseLine(raw: string): StampedLine | undefined {
  const [stamp, second, fraction = "", zone] = STAMP.exec(raw) ?? [];
  if (stamp === undefined) return undefined;
  const utc = zone === "Z" ? second : new Date(`${second}${zone}`).toJSON()?.slice(0, 19);
  return utc ? { time: `${utc}.${fraction.padEnd(9, "0")}Z`, text: plainText(raw.slice(stamp.length)) } : undefined;
}

/** Colours are dropped. Any other control character is spelt out, except for tabs, which stack traces are indented with. */
function plainText(raw: string): string {
  const text = raw.length > LONGEST_LINE ? `${raw.slice(0, LONGEST_LINE)}… [cut]` : raw;
  if (!NOT_PLAIN.test(text)) return text;
  const cells = text.replace(/\r$/, "").replaceAll(COLOURS, "").split("\t");
  return cells.map((cell) => printable(cell, Infinity)).join("\t");
}

/**
 * How far a container's log has been read. A node can only start at a whole second, lines may share a time, and those of
 * stdout and stderr may be slightly out of order. So reading starts early, and skips up to the last line that was seen.
 */
export class LogCursor {
  #last: StampedLine | undefined;
  #newest = "";
  /** The texts that have come at the time of the last line. */
  #texts: string[] = [];
  /** How often the last line is still to come before any is new. */
  #toSkip = 0;

  /** Prepares for a new request, and gives its `sinceTime`. Undefined if no line has been seen. */
  rewind(): string | undefined {
    if (!this.#last) return undefined;
    this.#toSkip = this.#texts.filter((it) => it === this.#last?.text).length;
    return timestamp(new Date(Date.parse(this.#last.time) - 1000));
  }

  /** Whether the line is new. */
  advance(line: StampedLine): boolean {
    const { time, text } = line;
    // The last line never comes if the log has been rotated, or is that of another run.
    if (this.#toSkip > 0 && time <= this.#newest) {
      if (time === this.#last?.time && text === this.#last.text) this.#toSkip--;
      return false;
    }
    if (time === this.#last?.time) this.#texts.push(text);
    else this.#texts = [text];
    if (time > this.#newest) this.#newest = time;
    this.#last = line;
    this.#toSkip = 0;
    return true;
  }
}
