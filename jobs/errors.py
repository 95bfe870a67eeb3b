"""The errors that a call raises."""

from ..cluster.errors import InputError as InputError
from ..cluster.errors import WorkFailed as WorkFailed
from .reports.result import PartialResults as PartialResults
