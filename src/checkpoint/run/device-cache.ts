import { DataType, emptyModel, GraphBuilder } from "../../onnx/graph-builder.js";
import { openSession } from "../../onnx/open-session.js";
import type { Session, Tensor } from "../../onnx/runtime.js";
import type { Prefix } from "./key-cache.js";

/** Keeps the shared prefix's keys on the GPU for as long as steps share it. */
export class DeviceCache {
  private source?: Prefix;
  private tensors: Record<string, Tensor> = {};

  private constructor(private readonly uploader: Session) {}

  /** The binding has no call that uploads a tensor, but a graph can leave its output on the device. */
  static async open(): Promise<DeviceCache> {
    const model = emptyModel();
    const graph = new GraphBuilder(model.graph!);
    graph.output("resident", graph.input("keys", DataType.FLOAT));
    return new DeviceCache(
      await openSession(model, { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer" }),
    );
  }

  /** The device's copies of the feeds that hold `shared`. */
  async sharedFeeds(
    shared: Prefix,
    feeds: Readonly<Record<string, Tensor>>,
  ): Promise<Record<string, Tensor>> {
    if (shared === this.source) return this.tensors;
    this.clear();
    for (const [name, keys] of Object.entries(feeds)) {
      if (name.startsWith("shared.")) this.tensors[name] = (await this.uploader.run({ keys })).resident!;
    }
    this.source = shared;
    return this.tensors;
  }

  async release(): Promise<void> {
    this.clear();
    await this.uploader.release();
  }

  private clear(): void {
    for (const tensor of Object.values(this.tensors)) tensor.dispose();
    [this.source, this.tensors] = [undefined, {}];
  }
}
