import { readStart } from "../base/files.js";
import { PRODUCER } from "../onnx/graph-builder.js";
import { hasWeights } from "./graph/weights.js";
import type { Repository } from "./repository.js";

/** Whether a graph is from `probe export`, and so is rebuilt from the files beside it. A graph opens with its producer's name. */
export const isExport = async (repository: Repository, graphFile: string): Promise<boolean> =>
  hasWeights(repository, "model") &&
  (await readStart(await repository.fetch(graphFile), 32)).includes(PRODUCER);
