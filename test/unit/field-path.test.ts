import { expect, test } from "vitest";
import { parseSettings } from "../../src/settings/file.ts";

const parse = (field, kind = "ConfigMap") =>
  parseSettings(JSON.stringify({ syncs: [{ name: "a", repo: "/r", ignore: [{ kind, fields: [field] }] }] }), "/s.yaml");

test.for([
  ["spec.template.spec.containers[].image", "write * for every item"],
  [".spec.replicas", "an empty step"],
  ["/spec/replicas/", "an empty step"],
  ["$.spec.replicas", 'has "$"'],
  ["{.spec.replicas}", "no filters"],
  ['spec.containers[?(@.name=="app")].image', "no filters"],
  ["spec.containers[name=app].image", "no filters"],
  ['spec.containers[*] | select(.name == "app")', "no filters"],
  ["data.cache*", "globs"],
  ["/spec/ports/-", "write * for every item"],
  ["spec/replicas", "mixes dots and slashes"],
  ["/spec.replicas", "mixes dots and slashes"],
  ["metadata.annotations.example.com/owner", 'write metadata.annotations["example.com/owner"]'],
  ["/spec/template/metadata/labels/example.com/tier", 'write spec.template.metadata.labels["example.com/tier"]'],
  ["data.config.yaml", 'write data["config.yaml"]'],
])("the ignore path %s, which can match nothing, is refused", ([field, advice]) => {
  expect(() => parse(field)).toThrow("syncs[0].ignore[0].fields[0] can match no field");
  expect(() => parse(field)).toThrow(advice);
});

test.for([
  ["spec.template.spec.containers[*].resources"],
  ["spec.template.spec.containers[app].image"],
  ["webhooks.0.failurePolicy"],
  ['metadata.annotations["example.com/owner"]'],
  ["/metadata/annotations/example.com~1owner"],
  ["metadata.labels.*"],
  ["/data/config.yaml"],
  ["data.nested.field", "Widget"],
  ['spec.hosts["*.example.com"]', "Widget"],
  ["/spec/users/ci@example.com", "Widget"],
])("the ignore path %s is taken", ([field, kind]) => {
  expect(parse(field, kind).syncs[0].ignore[0].fields).toEqual([field]);
});
