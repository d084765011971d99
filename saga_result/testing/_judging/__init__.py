"""Judging: say whether a trial went wrong, and whose fault that is.

Most rules compare the trial with a twin: the same plan with one fault taken out or made simpler.

    judge                  Picks the rules for a trial, and holds those for one run. Start here.
    problems, twins        What a verdict is, and how twins are run.
    rollbacks              What a rollback must restore.
    repeats                A step that is delivered twice, dies halfway or lands late.
    company, footprints    What several runs on one world must add up to.
    durability             A run that is replayed on its stored answers.
    blame, meddling        Which step or undo left a value wrong: in one run, and among several.
"""
