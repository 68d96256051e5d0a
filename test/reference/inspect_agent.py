"""Writes an Inspect log of an agent with inspect-ai's mock model, and what Inspect sends an OpenAI server for it.

pip install inspect-ai openai; python test/reference/inspect_agent.py
"""

import asyncio
import json
import os
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import ProvenanceData, invalidate_samples, read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model, messages_to_openai
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolError, tool

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "inputs"
REQUESTS = ["jay", "dodo", "filtered", "overflow", "long", "invalid"]


@tool
def look_up():
    async def execute(bird: str):
        """Gives the colour of a bird. This description is long enough for Inspect to store it apart, as an attachment.

        Args:
            bird: The bird's name.
        """
        if bird != "jay":
            raise ToolError("no such bird")
        return "blue"

    return execute


def reply(messages, tools, tool_choice, config):
    asked = messages[0].text
    if asked in ("filtered", "overflow"):
        reason = "content_filter" if asked == "filtered" else "model_length"
        output = ModelOutput.from_content("mock", "Error code: 400", stop_reason=reason)
        output.usage = ModelUsage()
        return output
    if asked == "long":
        output = ModelOutput.from_content("mock", "It goes on and", stop_reason="model_length")
    elif len(messages) == 1:
        output = ModelOutput.for_tool_call("mock", "look_up", {"bird": asked}, tool_call_id="c1", content="")
    else:
        output = ModelOutput.from_content("mock", "Done.")
    output.usage = ModelUsage(output_tokens=4)
    return output


def main():
    samples = [Sample(id=request, input=request, target="Done") for request in REQUESTS]
    task = inspect_ai.Task(samples, solver=[use_tools(look_up()), generate()], scorer=includes())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        model = get_model("mockllm/model", custom_outputs=reply)
        [log] = inspect_ai.eval(task, model=model, display="none", log_dir="logs")
        log = read_eval_log(log.location)
        log.eval.model_args = {}
        for sample in log.samples:
            sample.events = [event for event in sample.events if event.event == "model"]
        invalid = [sample.uuid for sample in log.samples if sample.id == "invalid"]
        log = invalidate_samples(log, invalid, ProvenanceData(author="test"))
        write_eval_log(log, "log.eval", format="eval")
        (FOLDER / "inspect-agent.eval").write_bytes(Path("log.eval").read_bytes())

    agents = [sample for sample in log.samples if sample.id in ("jay", "dodo")]
    sent = {sample.id: asyncio.run(messages_to_openai(sample.messages)) for sample in agents}
    (FOLDER / "inspect-agent-sent.json").write_text(json.dumps(sent) + "\n")


if __name__ == "__main__":
    main()
