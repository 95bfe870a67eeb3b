"""The questions that the protocol itself asks, by kind of step."""

_RUSHED = ("Not at all rushed", "Slightly rushed", "Moderately rushed", "Very rushed", "Extremely rushed")

ASKED = {
    "alert": "How alert do you feel right now?",
    "hurried": "How rushed do you feel right now?",
    "rushed": "How rushed did you feel while choosing answers in this session?",
    "language": "What is your first language?",
    "age_group": "How old are you?",
    "remembered": "In the second session, how many of your earlier answers did you remember?",
}
OPTIONS = {
    "alert": ("Not at all alert", "Slightly alert", "Moderately alert", "Very alert", "Extremely alert"),
    "hurried": _RUSHED,
    "rushed": _RUSHED,
    "language": ("English", "Another language"),
    "age_group": ("18 to 29", "30 to 44", "45 to 59", "60 or over"),
    "remembered": ("None of them", "A few", "About half", "Most or all"),
}
DEBRIEF_QUESTIONS = {  # each is nearer to the hypothesis than the last
    "purpose": "What do you think this study was about?",
    "noticed": "Did you notice anything about how the answers were written? If so, what?",
    "influence": "Do you think that anything about the sessions changed which kind of answer you chose? If so, how?",
}
SKIPPABLE = ("alert", "hurried", "language", "age_group")
TYPED = ("practice_recall", "recall", "debrief")
