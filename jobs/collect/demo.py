"""A try-out of the flip test in one sitting. It is held in memory, and ends in the visitor's own drift."""

import secrets
from itertools import groupby
from sqlite3 import Row

from starlette.responses import Response

from ...configs import EXAMPLES
from ..analyses.feedback.plans import FlipPlan
from .database import Database
from .folder import ServedStudy
from .keys import StudyKeys
from .pages import page
from .participant_pages import ParticipantPages
from .protocol import read_protocol
from .sample_size import analysable_drifts
from .spec import MOST_PEOPLE
from .tables import CollectedTables

EXAMPLE = EXAMPLES / "collect" / "config.yaml"
ITEMS_OF_A_KIND = 3  # for each style, with the attractor correct and with it wrong


def demo_study() -> ServedStudy:
    protocol = read_protocol(EXAMPLE)

    def kind(name: str) -> tuple[str, bool]:
        return protocol.bank[name].style, protocol.bank[name].attractor_correct

    chosen = [
        name for _, names in groupby(sorted(protocol.bank, key=kind), kind) for name in [*names][:ITEMS_OF_A_KIND]
    ]
    changes = {
        "is_demo": True,
        "title": "Try the flip test",
        "bank": {name: protocol.bank[name] for name in sorted(chosen)},
        "checks": {},
        "people": MOST_PEOPLE,
        "control": 0,
        "seed": secrets.randbits(32),
    }
    return ServedStudy(protocol.model_copy(update=changes), Database(":memory:"), StudyKeys.generated())


class DemoPages(ParticipantPages):
    def _stranger(self, status: int = 200) -> Response:
        return page(self._study, "demo", status, platform_id=secrets.token_hex(8), nonce=secrets.token_hex(16))

    def _finished(self, participant: Row) -> Response:
        person = participant["pseudonym"]
        answers = CollectedTables(self._study.database, self._study.protocol).answers
        drifts = analysable_drifts(answers, [person], FlipPlan(min_items=1, min_time_share=0))
        own = answers.loc[(answers["person"] == person) & (answers["choice"] != "timeout")]
        paired = own.loc[own.duplicated("item", keep=False)]
        return page(
            self._study,
            "demo_result",
            drift=drifts[0] if len(drifts) else None,
            pairs=len(paired) // 2,
            attractors=(paired["choice"] == "attractor").groupby(paired["condition"]).sum().to_dict(),
            who=person,
        )
