"""The job protocol: shards run on Ray actors, with receipts as the only checkpoint."""

import logging

logging.getLogger("rungway").addHandler(logging.NullHandler())  # commands print for themselves
