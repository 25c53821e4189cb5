import { randomUUID } from "node:crypto";
import { matching } from "./answers.ts";

export const images = ["debian", "debian-next"].map((name) => ({
  id: randomUUID(),
  name,
  status: "active",
  min_ram: 0,
  min_disk: 0,
}));

export const glanceRoutes = { "GET images": ({ url }) => [200, { images: matching(images, url, "id", "name") }] };
