// In the quick tests, src calls this in place of finding a file in dist. See vitest.quick.config.js.
import { beforeEach } from "vitest";

beforeEach(({ skip }) => {
  globalThis.skipForLackOfDist = (path) => skip(`needs ${path}`);
});
