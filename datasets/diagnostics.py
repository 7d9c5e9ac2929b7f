"""What a user is told about their data."""

from dataclasses import dataclass, field

from zoo.core.errors import ZooError
from zoo.system import console


@dataclass
class Diagnostics:
    """Notes say how the data was understood, and warnings what may make a score mislead. Each is kept once.

    A question is about something that could mean two things, where the choice would decide a score. Reading goes on
    with one of them, so that `raise_questions` can put all questions in one message.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)

    def ask(self, text: str) -> None:
        if text not in self.questions:
            self.questions.append(text)

    def raise_questions(self) -> None:
        if len(self.questions) == 1:
            raise ZooError(self.questions[0])
        if self.questions:
            lines = (f"{number}. {text}" for number, text in enumerate(self.questions, 1))
            raise ZooError("\n".join([f"The data leaves {len(self.questions)} questions open.", *lines]))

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
