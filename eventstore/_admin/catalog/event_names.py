"""Whether an event's name says what happened. In doubt it does: a false alarm costs more than a miss."""

import re

_IRREGULAR_PAST = """
    arisen arose ate awoke awoken bade beat beaten became become been began begun bent bet bid bit bitten
    blew blown bore born borne bought bound broke broken brought built burnt burst came cast caught chose
    chosen clung come cost crept cut dealt did done drank drawn dreamt drew driven drove drunk dug dwelt
    eaten fallen fell felt fit flew flown flung forbade forbidden forgave forgiven forgot forgotten forsaken
    fought found froze frozen gave given gone got gotten grew ground grown had heard held hid hidden hit
    hung hurt input kept knelt knew knit known laid lain leant leapt learnt left lent let lit lost made meant
    met mown paid proven put quit ran rang read rid ridden risen rode rose run rung said sang sank sat saw
    seen sent set sewn shaken shone shook shorn shot shown shrank shrunk shut slain slept slid slit sold
    sought sown spelt spent spilt split spoilt spoke spoken sprang spread sprung spun stole stolen stood
    stricken struck strung stuck stung sung sunk swam swept swore sworn swum swung taken taught thought threw
    thrown thrust told took tore torn was went wept were woke woken won wore worn wound wove woven written
    wrote
"""
_PREFIXES = "auto broad de fore mis multi off out over pre re sub un under up with"
_PAST = re.compile(
    f"(?:{'|'.join(_PREFIXES.split())})*(?:{'|'.join(_IRREGULAR_PAST.split())})|.+ed(?:in|out|up|on|off)?"
)
_NOT_PAST = {"bed", "embed", "exceed", "feed", "need", "proceed", "red", "seed", "speed", "succeed"}


def words_of(name: str) -> list[str]:
    """HTTPRequestSent is http, request and sent."""
    spaced = re.sub(r"(?<=[^\W_A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return spaced.replace("_", " ").lower().split()


def naming_problem(name: str) -> str | None:
    """The verb may stand anywhere, as in AssignedReviewersEvent or UserSignedUpEvent."""
    words = [word.rstrip("0123456789") for word in words_of(re.sub(r"_?[Vv]?\d+$", "", name))]
    problems = []
    # A name that is not ASCII is not English, whose verbs are the only ones known here.
    if name.isascii() and not any(_PAST.fullmatch(word) for word in set(words) - _NOT_PAST):
        problems.append("has no verb in the past tense")
    if words[-1:] != ["event"]:
        problems.append('does not end in "Event"')
    return " and ".join(problems) or None
