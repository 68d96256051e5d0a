// Stands in for sbatch, squeue and scancel. Its first two arguments are the file that holds the queue, and the command.
import { readFileSync, writeFileSync } from "node:fs";

const [state, command, ...args] = process.argv.slice(2);
const jobs = JSON.parse(readFileSync(state, "utf8"));
const option = (name) => args.find((arg) => arg.startsWith(`--${name}=`))?.split("=")[1];
const cluster =
  option("clusters") ?? (command === "sbatch" ? process.env.SBATCH_CLUSTERS?.split(",").at(-1) : undefined);
const waiting = jobs.filter((job) => job.cluster === cluster && !job.cancelled);

function tasksOf(array) {
  return array.split(",").flatMap((text) => {
    const [first, last = first] = text.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  });
}

if (command === "sbatch") {
  if (option("partition") === "gpu" && !option("gres")) {
    process.stderr.write("QOSMinGRES");
    process.exit(1);
  }
  const id = String(jobs.length + 1);
  const variables = Object.keys(process.env).filter((name) => name.startsWith("SBATCH_"));
  const tasks = option("array") ? tasksOf(option("array")) : ["N/A"];
  jobs.push({ id, cluster, name: option("job-name"), tasks, args, variables });
  process.stdout.write(`${id}${cluster ? `;${cluster}` : ""}\n`);
} else if (command === "squeue") {
  if (cluster) process.stdout.write(`CLUSTER: ${cluster}\n`);
  for (const { id, tasks, name } of waiting)
    for (const task of tasks) process.stdout.write(`${id} ${task} ${name}\n`);
} else {
  for (const job of waiting) job.cancelled = args.includes(job.id);
}
writeFileSync(state, JSON.stringify(jobs));
