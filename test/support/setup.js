// Tests call the library for speed, and assert messages as the command line words them. The library's own wording
// is tested in test/library.
import { tmpdir } from "node:os";
import { join } from "node:path";
import { nameOptionsAsFlags } from "../../src/base/user-error.js";

nameOptionsAsFlags();

// The tests, and the commands that they start, see none of the developer's keys, hub settings, proxy or Slurm job.
for (const name of Object.keys(process.env)) {
  if (
    /^(OPENAI_|PROBE_API_KEY$|HF_|HUGGING_?FACE_|TRANSFORMERS_|SBATCH_|SLURM_(?!CONF$))/.test(name) ||
    /_proxy$/i.test(name)
  )
    delete process.env[name];
}
// Nor do they see a saved login or a cached model, or reach the hub, unless a test sets up a hub of its own.
process.env.HF_HOME = join(tmpdir(), `probe-test-${crypto.randomUUID()}`);
process.env.HF_HUB_OFFLINE = "1";
