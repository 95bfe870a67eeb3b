"""`kind: study`: the preregistered ladder study, from batteries to verdicts."""
