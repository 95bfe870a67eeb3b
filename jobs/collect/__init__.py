"""`rungway collect`: a web app that takes people through a flip test, and the export of their answers."""
