"""Carries messages between parties. Party p lives on rank p % ranks, so one process is the same code."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar

from graphshuffle.runtime import communicator
from graphshuffle.train.trees.messages import LEADER, Envelope, Message, decode, encode, size_bytes
from graphshuffle.train.trees.party import Party

Answer = TypeVar("Answer", bound=Message)
Outcome = TypeVar("Outcome")


class Network:
    """Works in rounds that all ranks share. A question is answered before the next, so no answer can come late."""

    def __init__(self, comm: communicator.Communicator, parties: Mapping[int, Party], count: int, owner: int) -> None:
        self.parties, self.count, self.owner = parties, count, owner
        self.others = [party for party in range(count) if party != owner]
        self.check = comm.alarm.check  # Raises once any rank has failed.
        self.sent_bytes = 0  # By this rank's parties, to other parties.
        self._comm = comm

    def lead(self, work: Callable[[], Outcome]) -> Outcome | None:
        """The label owner's rank does the work, while the others answer its questions."""
        if self.owner in self.parties:
            outcome = work()
            self._comm.any(True)
            return outcome
        outbox: list[Envelope] = []
        while (inbox := self._carry(outbox)) is not None:
            outbox = self._answers(inbox)
        return None

    def ask(self, questions: Mapping[int, Message], kind: type[Answer]) -> dict[int, Answer]:
        """Each question has one answer, from the party that was asked or from one that it passed the question to."""
        answers: dict[int, Answer] = {}
        outbox = [Envelope(LEADER, party, question) for party, question in questions.items()]
        while len(answers) < len(questions):
            inbox = self._carry(outbox) or []
            for sender, recipient, message in inbox:
                if recipient == LEADER:
                    assert isinstance(message, kind)
                    answers[sender] = message
            outbox = self._answers(inbox)
        return dict(sorted(answers.items()))

    def _answers(self, inbox: list[Envelope]) -> list[Envelope]:
        return [self.parties[recipient].answer(message) for _, recipient, message in inbox if recipient != LEADER]

    def _party(self, address: int) -> int:
        return self.owner if address == LEADER else address

    def _carry(self, outbox: list[Envelope]) -> list[Envelope] | None:
        """One round. Returns what came for this rank, or None once the label owner is done."""
        by_rank: defaultdict[int, list[Envelope]] = defaultdict(list)
        for envelope in outbox:
            recipient = self._party(envelope.recipient)
            by_rank[recipient % self._comm.size].append(envelope)
            if recipient != self._party(envelope.sender):
                self.sent_bytes += size_bytes(envelope.message)
        inbox = by_rank.pop(self._comm.rank, [])
        outgoing = {rank: communicator.Message(*encode(envelopes)) for rank, envelopes in by_rank.items()}
        done = self._comm.exchange(outgoing, lambda _, got: inbox.extend(decode(*got)))
        return None if done else inbox
