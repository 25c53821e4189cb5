// The entry point of the small bundle that `faketime install` runs in a cluster.
import { serveInstalled } from "../faketime/serve-installed.ts";
import { say } from "./output.ts";
import { keepHeapSmall } from "./small-heap.ts";

keepHeapSmall();
const server = await serveInstalled(import.meta.dirname, process.env, say);
say(`Serving on port ${server.port}.`);
process.once("SIGTERM", () => void server.close().then(() => process.exit(0)));
