// WebGPU without a GPU needs two things: the system's Vulkan loader, and a software driver for it to load.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

const DRIVER = "/usr/lib/chromium/vk_swiftshader_icd.json";

const hasLoader = spawnSync("/sbin/ldconfig", ["-p"], { encoding: "utf8" }).stdout?.includes(
  "libvulkan.so.1",
);

/** Under CI nothing is skipped, so a missing package fails there. */
export const skipWebGpu = !(hasLoader && existsSync(DRIVER)) && !process.env.CI;
if (skipWebGpu)
  process.stderr.write("Skipped the WebGPU tests. They need Debian's libvulkan1 and chromium.\n");

/** Makes the loader use that driver alone, whatever GPU the machine has. Older loaders know only the second name. */
export const SOFTWARE_VULKAN = { VK_DRIVER_FILES: DRIVER, VK_ICD_FILENAMES: DRIVER };
