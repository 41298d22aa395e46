"""Answering from scripts."""

from collections.abc import Awaitable, Sequence

from llmtape._http.messages import Answer
from llmtape._script.script import Script, exhausted
from llmtape._tape.deck import Deck
from llmtape._tape.outgoing import Outgoing, Served
from llmtape._tape.session import Session
from llmtape._wire.call import interaction_of


def from_scripts(
    session: Session, scripts: Sequence[Script], sent: Outgoing
) -> Served | Awaitable[Served]:
    call = sent.new_call()

    def served(answer: Answer) -> Served:
        call.source, interaction_of(call).answer = "scripted", answer
        session.add_call(call)
        return Served(answer, scripted=True)

    async def awaited(answer: Awaitable[Answer]) -> Served:
        return served(await answer)

    for script in scripts:
        answer = script.answer(call, sent.timeout)
        if answer is not None:
            return served(answer) if isinstance(answer, Answer) else awaited(answer)
    raise exhausted(call, scripts)


def from_handwritten(
    session: Session, deck: Deck, sent: Outgoing
) -> Served | Awaitable[Served] | None:
    """The file beside the cassettes answers only while there are none, so it hides no miss."""
    with deck.lock:
        if deck.handwritten is None:
            file = deck.shelf.handwritten()
            if file is None or not deck.is_empty():
                return None
            deck.handwritten = Script.load(file, deck.settings.root)
    return from_scripts(session, [deck.handwritten], sent)
