"""How a run of format 1 is refused once a fault is known to have touched it."""

from ...cluster.errors import InputError
from ...cluster.folder import Folder


def wrong_numbers(folder: Folder, what: str, cause: str) -> InputError:
    return InputError(
        f"{folder.store} holds {what} from rungway 0.2.0 or earlier, and these numbers are wrong: {cause}. "
        "Do not use them, and run again with another --out"
    )
