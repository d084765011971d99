"""Every rule of a run. Nothing here touches a clock, randomness, a thread, an event loop or I/O: a `Runner` does.

The theory
----------

A saga is a tree of plain nodes. The interpreter walks down it to the next step, has the step called, and carries the
outcome back up through a list of frames. An outcome is a `Success` or a `Failed`. When the action of a
`with_compensation` succeeds, its undo is pushed on an immutable stack. To unwind is to fold over that stack.

One question decides when to unwind: is the state of the world known? A step that refuses has promised that it took no
effect, so the state is known, and the stack is unwound. A step that raises may have taken effect or not. Undoing the
steps before it could then do harm, such as a refund for a parcel that did leave. So the exception passes through, the
stack is kept, and what stands is reported. The author can overrule that, with `catch`, `compensate_on` or `fail`.

The fold asks the same question of each undo. If one does not succeed, its action may still stand, so the undos of all
that the action was built on are held back. That is why the stack remembers where the saga forked.

One refusal, from start to end
------------------------------

    steps.run_steps     `ship` returns a `Failure`, which becomes `Failed(REFUSAL)`.
    bodies.resume       It is thrown into each body on the way out, so that `finally` blocks run, and is held.
    scopes.resume       Each scope on the way lays its undos back on the stack below. A `lash` would unwind here.
    execute.execute     The failure allows an unwind, so a `rollback.Rollback` folds `unwind.unwind` over the stack.
    report.report       Whatever is left is logged, and the caller gets the `Failure`.

One cancellation, from start to end
-----------------------------------

    Runner.attempt           The task is cancelled during `charge`. The runner calls `cancellation.interrupt`, and waits
                             for as long as `cancellation.patience` said.
    steps.run_steps          `charge` succeeds, and `scopes.resume` pushes its undo as usual.
    cancellation.before_body No landed step is waiting for its undo, so the outcome becomes `Failed(CANCELLATION)`.
    bodies.resume            From here it travels as a refusal does. It unwinds only under `compensate_on_cancel`.

Glossary
--------

run           One execution of a saga, with one id, one set of options and one report.
lane          A sequence of steps in a run: the run's own, one branch, or one undo. Each has its own stack and keys.
group         The branches of one `parallel` or `Graph`. On the stack they leave a fork.
step          A function with one effect. A call is one use of it in a saga, and an attempt is one try of a call.
reply         How one attempt ended. The last reply of a call becomes its outcome.
body          The generator of a `@saga` function.
scope         A node that is running and will act when the saga inside it ends, such as a `lash` or a `commit`.
action        The saga inside a `with_compensation` or a `with_precompensation`.
undo          The saga that reverses an action. It is pending until it has succeeded or been dropped.
refusal       A domain failure. Observers see it as `State.REJECTED`.
in doubt      Said of a step that may have taken effect: an attempt raised, and none succeeded after it.
landed        Said of a step that succeeded or is in doubt.
bare          Said of a landed step whose action has not ended, so that its undo is not on the stack yet.
missing       Said of an undo that cannot be built, because its action gave no value. It holds earlier ones back.
held          Said of an undo behind one that did not succeed, and of a failure that a body cannot swallow.
clean-up      The steps that a body runs while it holds a failure.
fence         A precompensation that also stops its action from landing late, and so settles the doubt.
simple        Said of a run with no engine, hook, time limit or cancellation, so no step needs leave to start.
direct        Said of a step in a simple run that the interpreter calls itself, because it needs no runner's help.
owed          Said of a lane that must go on although it was told to stop, because it has a bare step.
shielded      Said of a lane that no cancellation can stop.
cancellation  A request to stop, after which clean-up and undos may still run.
abort         `SystemExit`, an engine's eviction or the like, after which nothing runs.
host          What a run takes from the world: its id, the clock and the log. A runner is a host that also calls steps.
"""
