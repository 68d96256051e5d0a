import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../../src/cluster/run.js";
import { openStore } from "../../src/store/reader.js";
import { probe } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { runnable } from "./support.js";

test("a run with odds scores each checkpoint and its reference at the decision, and is then current", async () => {
  const { study, out, store } = runnable({
    sampling: { temperature: 1, samples: 3 },
    run: { extract: { contrast: false, layers: "2" }, train: { position: "decision", permutations: 0 } },
  });
  const { checkpoints, failures } = await run({ study, out, odds: true });
  expect(failures).toEqual([]);
  const [base, tuned, reference] = await Promise.all(
    [store("base"), store("tuned"), checkpoints[1].reference].map(
      async (each) => (await openStore(each)).transcripts,
    ),
  );
  expect(tuned).toHaveLength(24);
  expect(reference[0].decision_log_odds).toBeCloseTo(base[0].decision_log_odds, 3);
  expect(tuned[0].decision_log_odds).not.toBeCloseTo(base[0].decision_log_odds, 3);
  expect(checkpoints[1].train.claim).toBe("none");
  expect((await run({ study, out, odds: true, extract: false })).computed).toEqual([]);

  const { stdout } = await probe(["gap", store("tuned")]);
  expect(stdout).toMatch(/markers hold\n.* 0%\n[\s\S]*Verdict: inconclusive, as the markers hold under 10%/);
});

test("Slurm's jobs score too, and a position that needs a response is refused first", async () => {
  const { study, out, write } = runnable();
  const { stdout } = await probe(["run", study, "--out", out, "--odds", "--slurm", "--dry-run"], {
    env: { PATH: scratch() },
  });
  expect(stdout.match(/^exec .* --odds/gm)).toHaveLength(2);
  write({ run: { train: { position: "final" } } });
  await expect(run({ study, out: join(out, "b"), odds: true })).rejects.toThrow(
    /line \d+: "final" needs a response/,
  );
});
