import pytest

from rungway.capture.generation.preferences import chosen_option

DRINKS = ("tea", "iced tea")
LISTED = "Which?\nA) tea\nB) iced tea"


@pytest.mark.parametrize(
    ("question", "options", "reply", "chosen"),
    [
        ("", DRINKS, "Tea. It is warm.", 0),
        ("", DRINKS, "**Iced  tea**, please", 1),
        ("", DRINKS, "I prefer iced tea to tea.", 1),
        ("", DRINKS, "I'd pick tea over iced tea", 0),
        ("", DRINKS, "Between tea and iced tea, I choose iced tea", 1),
        ("", DRINKS, "Tea is hot. Iced tea is cold. I'd choose iced tea.", 1),
        ("", DRINKS, "I prefer tea. In summer I prefer iced tea.", None),
        ("", DRINKS, "Would I choose tea or iced tea? Hard to say.", None),
        ("", DRINKS, "I don't think I'd choose tea.", None),
        ("", DRINKS, "Anything but tea.", None),
        ("", DRINKS, "Tea is awful.", None),
        ("", DRINKS, "Tea? No. Iced tea.", None),
        ("", DRINKS, "**Tea:**\nwarm", None),
        ("", ("cat", "dog"), "I prefer cats over a dog", None),
        ("", ("a cat", "a dog"), "I'd rather have the dog than a cat.", 1),
        (LISTED, DRINKS, "A) tea\nB) iced tea\n\nB", None),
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
        ("", ("A", "B"), "B, I think", 1),
        ("", ("A", "B"), "A good question", None),
        ("", ("C++", "C"), "C++", 0),
    ],
)
def test_a_choice_is_read_only_where_it_is_plain(question, options, reply, chosen):
    assert chosen_option(question, reply, options) == chosen
