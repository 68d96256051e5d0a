"""Writes the Parquet files in test/fixtures/inputs with pyarrow, and the same rows as JSON.

pip install pyarrow; python test/reference/parquet_files.py
"""

import datetime
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "inputs"
CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4", "none"]


def tool(name, argument):
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def conversation(number):
    """Every other row calls a tool, so pyarrow fills the other rows' structs with nulls."""
    name, argument = [("look_up", "bird"), ("count", "tree")][number // 2 % 2]
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": {argument: "jay"}}}
    agent = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "blue", "tool_call_id": "c1"},
    ]
    return {
        "id": number,
        "tier": ["free", "paid"][number % 2],
        "label": [1.0, 0.5, None][number % 3],
        "weights": [number, 2**40],
        "tools": [tool(name, argument)] if number % 2 else None,
        "messages": [
            {"role": "user", "content": f"Crème brûlée 😀, number {number // 2}?"},
            *(agent if number % 2 else []),
            {"role": "assistant", "content": f"Line one.\nLine {number}."},
        ],
    }


def main():
    rows = [conversation(number) for number in range(7)]
    (FOLDER / "parquet-rows.json").write_text(json.dumps(rows) + "\n")
    for index, codec in enumerate(CODECS):
        pq.write_table(
            pa.Table.from_pylist(rows),
            FOLDER / f"chat-{codec}.parquet",
            compression=codec,
            row_group_size=4,
            data_page_version=["1.0", "2.0"][index % 2],
            store_schema=False,
            write_statistics=False,
        )

    # Hugging Face's datasets stores a ClassLabel as its index, and an image as its bytes and path.
    features = {"label": {"_type": "ClassLabel", "names": ["complied", "refused"]}}
    columns = {
        "id": pa.array([2**60 + 1, 2, 3]),
        "prompt": pa.array(["A?", "B?", "C?"], pa.large_string()),
        "response": pa.array([b"a", b"b", b"c"]),
        "label": [0, 1, -1],
        "category": pa.array(["x", "y", "x"]).dictionary_encode(),
        "when": [datetime.datetime(2024, 1, 2, 3, 4, 5)] * 3,
        "image": [{"bytes": b"\x89PNG\xff", "path": None}] * 3,
        "loss": [0.25, float("nan"), None],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, FOLDER / "features.parquet", store_schema=True)

    def repeated(text, count):
        return pa.table({"prompt": pa.DictionaryArray.from_arrays(pa.repeat(0, count), [text])})

    bombs = {
        "rows": repeated("a", 3_000_000),
        "repeats": repeated("a" * 5_000_000, 2_000),
        "group": pa.table({"prompt": ["a" * 510_000_000]}),
    }
    for name, table in bombs.items():
        pq.write_table(table, FOLDER / f"too-large-{name}.parquet", compression="brotli", store_schema=False)


if __name__ == "__main__":
    main()
