"""Reads back what the Weights & Biases client wrote in offline mode."""

import json
import struct
from collections import defaultdict
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER, WHOLE, LAST = 32768, 7, 1, 4


class Log:
    """A .wandb file: protobuf records in LevelDB's log format."""

    def __init__(self, file):
        self.folder, self.records = file.parent, defaultdict(list)
        data, place, pending = file.read_bytes(), HEADER, b""
        while place + HEADER <= len(data):
            if BLOCK - place % BLOCK < HEADER:
                place += BLOCK - place % BLOCK
                continue
            _, length, part = struct.unpack_from("<IHB", data, place)
            pending += data[place + HEADER : place + HEADER + length]
            place += HEADER + length
            if part in (WHOLE, LAST):
                record, pending = Record.FromString(pending), b""
                kind = record.WhichOneof("record_type")
                self.records[kind].append(getattr(record, kind))
        self.run = self.records["run"][0]
        self.history = [_values(record.item) for record in self.records["history"]]
        self.config = _values(item for record in self.records["config"] for item in record.update)

    def table(self, key):
        """The rows of a logged table, or None."""
        path = next((row[f"{key}.path"] for row in self.history if f"{key}.path" in row), None)
        table = path and json.loads((self.folder / "files" / path).read_bytes())
        return table and [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def logs(folder="."):
    return [Log(file) for file in sorted(Path(folder).glob("**/offline-run-*/*.wandb"))]


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
