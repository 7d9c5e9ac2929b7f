"""What a user is told about their data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from zoo.utils import console
from zoo.utils.errors import OpenQuestionsError, ZooError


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
        if self.questions:
            raise OpenQuestionsError(*self.questions)

    @contextmanager
    def questions_first(self) -> Iterator[None]:
        """Raise the questions in place of a fault, which may follow from an answer that is missing."""
        try:
            yield
        except ZooError:
            self.raise_questions()
            raise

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
