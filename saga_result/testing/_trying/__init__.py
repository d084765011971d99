"""Trying: run one trial of a `Plan` in a fresh world, and record what happened. Nothing here says what is right.

scenario, plans        What the user gives, and what one trial is asked to do.
frontier               Which faults to try next.
lab                    Conducts a trial. Start here.
player                 The runner: it takes one run as far as its next steps, and waits.
saboteur, menu         Answer a step, for real or with a fault. `values` builds the errors.
waits                  Stand in for an engine's waits.
points                 `fault_point`, a place for a fault inside a step.
recovery               Stores answers as an engine would, and replays a run on them.
orders, turns          The orders in which branches, and runs, can take turns.
records, atlas         What happened, and in which scopes.
freezing, snapshots    Copy the user's state, and compare two copies.
waiting, drops         Wait for the user's code, and hear of sagas that it never ran.
"""
