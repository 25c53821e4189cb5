import { expect, onTestFinished, test } from "vitest";
import { startFakeCloud } from "../fake/cloud.ts";
import { authUrl } from "./project.ts";
import { tour } from "./tour.ts";

/** Each path in a value, with its type. What names an error or a state must also be the same. */
function shapeOf(value, path = "") {
  if (value === null || value === undefined) return [];
  if (typeof value !== "object")
    return [`${path}: ${/(NeutronError\.type|status|code)$/.test(path) ? value : typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) =>
    shapeOf(inner, Array.isArray(value) ? `${path}[]` : `${path}.${key}`),
  );
}

test("the fake cloud gives no status, field or type that the real one does not", async () => {
  const cloud = await startFakeCloud();
  onTestFinished(cloud.stop);
  const [fake, real] = [await tour(cloud.authUrl), await tour(authUrl)];
  const invented = Object.keys(fake).flatMap((what) => {
    const known = shapeOf(real[what]);
    return shapeOf(fake[what]).flatMap((entry) => (known.includes(entry) ? [] : `${what}: ${entry}`));
  });
  expect(invented).toEqual([]);
  expect(Object.keys(fake).length).toBeGreaterThan(40);
});
