import picomatch from "picomatch";

/**
 * What `.helmignore` surely leaves out, by path from the chart's folder, so that a commit to it starts no render.
 * Helm applies the file again, so a rule that is passed over here changes no output.
 */
export function ignoredBy(text: string): (path: string, isFolder: boolean) => boolean {
  const lines = text.split("\n").map((line) => line.trim());
  if (lines.some((line) => line.startsWith("!"))) return () => false;
  const rules = lines
    .filter((line) => /^\/?[\w.*?~-][\w./*?~-]*$/.test(line) && !/\*\*|(^|\/)\.\//.test(line))
    .map((line) => {
      const glob = line.replace(/\/$/, "");
      const matches = picomatch(glob.replace(/^\//, ""), { dot: true, basename: !glob.includes("/") });
      return (path: string, isFolder: boolean) => (isFolder || !line.endsWith("/")) && matches(path);
    });
  return (path, isFolder) => path !== ".helmignore" && rules.some((rule) => rule(path, isFolder));
}
