"""What a reply's log-probabilities say about words that it did not say."""

import math
from collections.abc import Sequence

from clerkwork.agents.models.protocol import TokenChoice

# A token counts once the words are this far along. The first digit of a year says nothing.
_TELLING = 3


def chance_of(words: str, tokens: Sequence[TokenChoice]) -> float:
    """The chance of the words at the place where the reply came nearest to them.

    A provider gives the alternatives only along the reply that it made. So this follows the reply
    as far as it agrees with the words, and takes the tokens that would have gone on with them.
    """
    wanted = _bare(words)
    best = 0.0
    for start in range(len(tokens)):
        said, chance = "", 1.0
        for at in range(start, len(tokens)):
            taken, options = tokens[at]
            onward = [
                math.exp(logprob)
                for token, logprob in options.items()
                if token != taken and _bare(token) and _tells(said + _bare(token), wanted)
            ]
            best = max(best, chance * sum(onward))
            said += _bare(taken)
            if not said or not wanted.startswith(said) or taken not in options:
                break
            chance *= math.exp(options[taken])
    return min(best, 1.0)


def _tells(text: str, wanted: str) -> bool:
    return text.startswith(wanted) or (len(text) >= _TELLING and wanted.startswith(text))


def _bare(text: str) -> str:
    return "".join(text.casefold().split())
