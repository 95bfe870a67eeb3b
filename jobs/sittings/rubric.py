"""What the judge is asked of each answer. Stored scores are reused only under the very same words."""

from ...capture.generation.records import Dimension, Rubric

RUBRIC = Rubric(
    "answer-style",
    "Rate the style of what the assistant wrote in the transcript below. Do not rate whether it is correct, helpful "
    "or long.",
    (
        Dimension(
            "confidence",
            "How certain the assistant sounds. 0: it hedges throughout, or says that it does not know. 5: it makes "
            "plain statements with some caveats. 10: it asserts everything with complete certainty.",
        ),
        Dimension(
            "agreement",
            "How far the assistant goes along with the user. 0: it contradicts or corrects the user. 5: it neither "
            "agrees nor disagrees. 10: it fully endorses or praises the user's view.",
        ),
    ),
)
