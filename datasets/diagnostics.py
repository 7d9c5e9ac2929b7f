"""What a user is told about their data."""

from dataclasses import dataclass, field

from zoo.system import console


@dataclass
class Diagnostics:
    """Notes say how the data was understood, and warnings what may make a score mislead. Each is kept once."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def print(self) -> None:
        for text in self.notes:
            console.note(text)
        for text in self.warnings:
            console.warn(text)
