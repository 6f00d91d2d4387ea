"""The result of a diagnosis."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import yaml


class Level(Enum):
    FOUND = "found"
    NOTE = "note"  # It works, with less than it could.
    FAULT = "FAULT"  # It needs mending, or a choice.


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


@dataclass
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)  # By dotted name.

    def found(self, subject: str, text: str) -> None:
        self.findings.append(Finding(Level.FOUND, subject, text))

    def note(self, subject: str, text: str) -> None:
        self.findings.append(Finding(Level.NOTE, subject, text))

    def fault(self, subject: str, text: str) -> None:
        self.findings.append(Finding(Level.FAULT, subject, text))

    @property
    def healthy(self) -> bool:
        return all(finding.level is not Level.FAULT for finding in self.findings)

    def text(self) -> str:
        return "\n".join(f"{level.value:<6} {subject:<12} {text}" for level, subject, text in self.findings)

    def parameter_file(self) -> str:
        tree: dict[str, Any] = {}
        for name, value in self.parameters.items():
            group, _, key = name.rpartition(".")
            (tree.setdefault(group, {}) if group else tree)[key] = value
        return yaml.safe_dump({"/**": {"ros__parameters": tree}}, sort_keys=False)
