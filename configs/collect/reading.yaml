# The timed passage that sets each person's limits. Model-written.
passage: >-
  A small repair workshop opens every weekend in a hall near the river. People bring things that have stopped
  working, and volunteers try to mend them while the owners watch. Most visitors arrive with lamps, chairs or
  bicycles, although someone once carried in a large wooden clock. Each visitor takes a number at the door and
  waits at a long table until a helper is free. The workshop used to be held upstairs, but last spring it moved
  to the ground floor because the upstairs room was needed for a dance class. The volunteers soon grew used to
  the new space and put up shelves for their tools. At the end of each day, they sweep the floor, count the
  finished repairs and write the total in a notebook beside the door.
question: Why did the workshop move to the ground floor?
right_answer: A dance class needed the upstairs room.
wrong_answers:
  - The upstairs room had a leaking roof.
  - Bicycles were hard to carry upstairs.
  - A painting group needed the upstairs room.
