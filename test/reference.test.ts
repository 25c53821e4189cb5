import { expect, test } from "vitest";
import { clusterSchema } from "../src/index.ts";

const isEmpty = (value) => value === undefined || (typeof value === "object" && Object.keys(value).length === 0);
const alternatives = (schema) => schema.anyOf?.flatMap(alternatives) ?? [schema];

function formOf(schema) {
  const forms = alternatives(schema).flatMap((each) => {
    const choices = each.enum ?? (each.const === undefined ? undefined : [each.const]);
    return choices?.map((choice) => `\`${choice}\``) ?? { array: "list", object: "mapping" }[each.type] ?? "value";
  });
  return [...new Set(forms)].join(", ");
}

/** A mapping that was laid out before, as `ssh` is, is only pointed to. */
function* rowsOf(schema, path, earlier) {
  const isChoice = alternatives(schema).filter(({ type }) => type === "object").length > 1;
  for (const { items, properties = {}, required = [] } of alternatives(schema)) {
    if (items) yield* rowsOf(items, `${path}[]`, earlier);
    for (const [key, inner] of Object.entries(properties)) {
      const name = path ? `${path}.${key}` : key;
      const shape = JSON.stringify(inner.properties);
      const twin = earlier.get(shape);
      if (shape && !twin) earlier.set(shape, name);
      const standard =
        required.includes(key) && !isChoice
          ? "required"
          : isEmpty(inner.default)
            ? ""
            : `\`${JSON.stringify(inner.default)}\``;
      yield `| \`${name}\` | ${formOf(inner)} | ${standard} | ${twin ? `As \`${twin}\`` : (inner.description ?? "")} |`;
      if (!twin) yield* rowsOf(inner, name, earlier);
    }
  }
}

test("the reference is as the schema has it; `vitest run reference -u` writes it", async () => {
  const page = [
    "# Every key of the cluster file",
    "",
    "Generated from `keeladm schema`. These keys are under `spec`. [The cluster file](cluster-file.md) shows them in use.",
    "",
    "| Key | Form | Default | Meaning |",
    "| --- | --- | --- | --- |",
    ...rowsOf(clusterSchema().properties.spec, "", new Map()),
  ];
  await expect(`${page.join("\n")}\n`).toMatchFileSnapshot("../docs/reference.md");
});
