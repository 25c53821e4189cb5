import { dirname } from "node:path/posix";
import { hasStatus, unlessNotFound } from "../../../clients/http.ts";
import type { KubeClient } from "../../../clients/kube/client.ts";
import { pathOf } from "../../../clients/kube/objects.ts";
import type { RoutingObject } from "./kinds.ts";

/** An object that is written again and again, so that others can tell that its writer is alive. */
export class RenewedObject {
  readonly #client: KubeClient;
  readonly #object: RoutingObject;
  readonly #seconds: number;
  #stored: RoutingObject | undefined;
  #renewedAt = 0;
  #renewal: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(client: KubeClient, object: RoutingObject, seconds: number) {
    [this.#client, this.#object, this.#seconds] = [client, object, seconds];
  }

  get isPlaced(): boolean {
    return this.#timer !== undefined;
  }

  /** With half its time to spare, for the write that follows. */
  get holds(): boolean {
    return this.isPlaced && performance.now() - this.#renewedAt < (this.#seconds * 1000) / 2;
  }

  async place(): Promise<void> {
    // Before the request, so that one whose answer is lost is withdrawn too.
    this.#timer = setInterval(
      () => {
        this.#renewal ??= this.#renew().finally(() => (this.#renewal = undefined));
      },
      (this.#seconds * 1000) / 8,
    );
    this.#renewedAt = performance.now();
    const path = `${dirname(pathOf(this.#object))}?fieldManager=keeladm`;
    this.#stored = await this.#client
      .send<RoutingObject>({ method: "POST", path, body: this.#object })
      .catch((error: unknown) => {
        // The client has repeated a request that had arrived.
        if (hasStatus(error, 409)) return this.#reread();
        throw error;
      });
  }

  async withdraw(): Promise<void> {
    if (!this.isPlaced) return;
    clearInterval(this.#timer);
    await this.#renewal;
    [this.#timer, this.#stored, this.#renewal] = [undefined, undefined, undefined];
    await this.#client.send({ method: "DELETE", path: pathOf(this.#object) }).catch(unlessNotFound);
  }

  /** A renewal that fails shows as `holds` turning false. One that has lapsed is never taken up again. */
  async #renew(): Promise<void> {
    const [stored, asked] = [this.#stored, performance.now()];
    try {
      if (!stored || !this.holds) return;
      const annotations = { ...stored.metadata.annotations, "keeladm/renewed": new Date().toISOString() };
      const body = { ...stored, metadata: { ...stored.metadata, annotations } };
      this.#stored = await this.#client.send<RoutingObject>({ method: "PUT", path: pathOf(stored), body });
      if (this.holds) this.#renewedAt = asked;
    } catch (error) {
      if (hasStatus(error, 409)) this.#stored = await this.#reread().catch(() => stored);
    }
  }

  /** By a list, which needs no other right. A controller may have written its status. */
  async #reread(): Promise<RoutingObject | undefined> {
    const query = { fieldSelector: `metadata.name=${this.#object.metadata.name}` };
    return (await this.#client.list(dirname(pathOf(this.#object)), (item: RoutingObject) => item, query)).items[0];
  }
}
