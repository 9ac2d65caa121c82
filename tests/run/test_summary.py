"""The whole summary, word for word."""

import pytest

MORE = "More: safe-train show ID. Logs: STATE/runs/ID"
FULL = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 7.79 GiB of which "
    "0.20 GiB is free. Of the allocated memory 7.10 GiB is allocated by PyTorch."
)
FAILS = """
    send("Progress", framework="PyTorch", phase="training", steps=25)
    send("Offer", remedy="offload", refusal="the machine has too little free memory of its own")
    send("Unavailable", feature="Recomputing", text="this release of torch has no `checkpoint`")
    if int(option("--batch-size")) > int(option("--fits")):
        import net
"""
WHY = (
    "No exact rescue served: recomputing is not available, as this release of torch has no `checkpoint`; "
    "the machine has too little free memory of its own."
)
RAN_OUT = (
    "It ran out of GPU memory during training, at net.py:1: "
    "it asked for 2.0 GiB, with 7.1 GiB of 7.8 GiB in use."
)


@pytest.fixture(autouse=True)
def net(lab):
    lab.write("net.py", f"raise RuntimeError({FULL!r})")


def test_a_rescue(lab):
    job = lab.job(
        'send("Applied", remedy="unified_memory", value=3, in_place=True, phase="training", step=11)'
    )
    assert lab.run("--", *job).summary == [
        "Finished in TIME.",
        "It ran out of GPU memory during training, at step 12, and was rescued with no restart.",
        "Result: exact. It is the model that the command as typed gives, up to rounding.",
        "What helped: keeping what does not fit on the card in the machine's own memory.",
        MORE,
    ]


def test_a_restart_says_what_its_remedy_does(lab):
    job = lab.job("""
        send("Offer", remedy="recompute")
        if os.environ["SAFE_TRAIN_ATTEMPT"] == "1":
            import net
    """)
    said = "Attempt 2: computing some results twice, so that fewer must be kept (recompute)."
    assert said in lab.run("--", *job).err


def test_a_changed_run(lab):
    result = lab.run("--", *lab.job(FAILS), "--batch-size", 2, "--fits", 1, "--max-steps", 900)
    assert result.summary == [
        "Finished in TIME, at attempt 2, with batch size 1.",
        RAN_OUT,
        "Result: changed. It is not the experiment that you typed.",
        "The effective batch was NOT kept.",
        "The job counts steps, so with a smaller batch it has also seen less data.",
        WHY,
        "What to try: For the experiment as typed, use a card with more memory.",
        MORE,
    ]
    assert "(offload: true): the machine has too little" in lab.run("show").out


def test_a_run_that_was_given_up(lab):
    result = lab.run("--", *lab.job(FAILS), "--batch-size", 1, "--fits", 0)
    assert result.summary == [
        "Gave up after 1 attempt. Nothing is left to try.",
        RAN_OUT,
        WHY,
        "What to try: A card with more memory, a smaller model or mixed precision (`torch.autocast`); "
        "or, for images, --ladder vision, which shrinks them.",
        MORE,
    ]


def test_a_bug_of_the_script(lab):
    lab.write("net.py", "exec(\"{}['loss']\")")  # the line is the job's own, and not the one in the string
    result = lab.run("--", *lab.job("import net"), "--batch-size", 64)
    assert (result.code, result.each("kind")) == (1, ["other"])
    assert result.summary == [
        "Gave up after 1 attempt. No retry can help: the script stopped with an error of its own.",
        "The error, at net.py:1: KeyError: 'loss'",
        "What to try: Fix this error: another attempt would meet it again.",
        MORE,
    ]


def test_eight_lines_hold_what_matters_most(lab):
    job = lab.job("""
        for number in range(9):
            send("Trouble", say="Note %d." % number)
        send("Applied", remedy="micro_batches", fidelity="changed", in_place=True)
        send("Trained", number=1, remedies=["micro_batches"])
        send("Trained", number=2, error="TrialPruned")
        send("Trained", number=3, error="UnknownError", message="cudnn PoolForward launch failed\\n[[node]]")
    """)
    summary = lab.run("--", *job).summary
    assert len(summary) == 8
    assert summary[2:5] == [
        "Result: changed. It is not the experiment that you typed.",
        "1 of 3 trainings died (number 3). UnknownError: cudnn PoolForward launch failed.",
        "1 of 3 trainings finished with a rescue (number 1): micro batches.",
    ]


def test_weights_that_have_made_steps_are_not_said_not_to_fit(lab):
    job = lab.job("send('Progress', steps=25); sys.exit('ValueError: Make sure you have enough GPU RAM')")
    assert "weights" not in lab.run("--", *job, "--batch-size", 1).record["advice"]


def test_a_feature_that_a_new_release_has_cost_is_named(lab):
    job = lab.job("send('Unavailable', feature='Resuming', text='this release of keras has no `fit`')")
    assert lab.run("--", *job).summary == [
        "Finished in TIME, with nothing changed.",
        "Resuming is not available, as this release of keras has no `fit`.",
        MORE,
    ]


def test_only_a_model_that_is_still_there_is_named_as_saved(lab):
    job = lab.job("""
        import tempfile
        from safe_train_inside.observer.progress import progress
        progress.steps, progress.trained = 2, True
        with tempfile.TemporaryDirectory() as folder:
            open(folder + "/draft.pt", "w").close()
        for name in sys.argv[1:]:
            open(name, "w").close()
        raise ValueError
    """)
    assert "It was not seen to save its model." in lab.run("--", *job, "plot.png").err
    assert f"It saved {lab.folder / 'model.pt'}." in lab.run("--", *job, "plot.png", "model.pt").err


def test_a_remedy_that_several_processes_report_is_told_once(lab):
    job = lab.job("""
        for os.environ["RANK"], fidelity in zip("012", ["exact", "unverified", "exact"]):
            send("Applied", remedy="recompute", fidelity=fidelity, say="Rank %s." % os.environ["RANK"])
    """)
    assert lab.run("--", *job).record["remarks"] == ["Rank 1."]


def test_a_finished_run_names_the_lack_of_memory_and_not_a_false_start(lab):
    job = lab.job("""
        os.mkdir("out"), open("out/model.pt", "w")
        ATTEMPT > 1 or __import__("net")
    """)
    result = lab.run("--", *job, "--batch-size", 2)
    assert result.each("kind") == ["gpu_oom", "other", "none"]
    assert result.summary[1] == RAN_OUT.replace(" during training", "")


@pytest.mark.parametrize(
    "message",
    [
        "2 root error(s) found.\n  (0) Resource exhausted: OOM when allocating\n\t [[node a]]",
        "Graph execution error:\n\nDetected at node a\n\nOOM when allocating\n\t [[node a]]",
    ],
)
def test_a_training_s_death_is_told_by_its_root_error(lab, message):
    job = lab.job(f"send('Trained', number=1, error='Error', message={message!r}); send('Trained', number=2)")
    assert "1 of 2 trainings died (number 1). Error: OOM when allocating." in lab.run("--", *job).summary
