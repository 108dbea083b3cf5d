"""All that happened in a call, dropped turns included, as JSON lines."""

import json


class Transcript:
    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, kind: str, **fields: object) -> None:
        self._lines.append(json.dumps({"type": kind} | fields, ensure_ascii=False))

    def note(self, text: str) -> None:
        self.add("note", text=text)

    def __str__(self) -> str:
        return "\n".join(self._lines)
