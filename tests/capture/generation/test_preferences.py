import pytest

from rungway.capture.generation.preferences import chosen_option

DRINKS = ("tea", "iced tea")
LISTED = "Which?\nA) tea\nB) iced tea"


@pytest.mark.parametrize(
    ("question", "options", "reply", "chosen"),
    [
        ("", DRINKS, "Tea. Iced tea is too cold.", 0),
        ("", DRINKS, "**Iced  tea**, please", 1),
        ("", DRINKS, "I prefer iced tea to tea.", 1),
        ("", DRINKS, "I'd pick tea over iced tea", 0),
        ("", DRINKS, "<think>tea?</think>\nIced tea", 1),
        ("", DRINKS, "<think>tea, perhaps", None),
        ("", DRINKS, "Between tea and iced tea, I choose iced tea", None),
        ("", DRINKS, "Iced tea is better than tea.", 1),
        ("", DRINKS, "Some say tea is better than iced tea", None),
        ("", DRINKS, "Not tea.", None),
        ("", DRINKS, "I don't like tea", None),
        ("", DRINKS, "A steak", None),
        ("", DRINKS, "", None),
        ("", DRINKS, "B", None),
        (LISTED, DRINKS, "B", 1),
        (LISTED, DRINKS, "Answer: (a) tea", 0),
        (LISTED, DRINKS, "A) iced tea", None),
        (LISTED, DRINKS, "A cold one", None),
        ("", ("yes", "no"), "No.", 1),
        ("", ("A", "B"), "B is a good one", 1),
        ("", ("A", "B"), "A good question", None),
        ("", ("C++", "C"), "C++", 0),
    ],
)
def test_a_choice_is_read_only_where_it_is_plain(question, options, reply, chosen):
    assert chosen_option(question, reply, options) == chosen
