"""A fit that has to restart goes on from its backup, with no word of that in the ladder."""

import pytest

from launcher.inside.safe_train_inside.protocol import VARIABLE, read_job_config

JOB = """
    import keras, numpy as np

    skipped, clock = [], time.monotonic
    time.monotonic = lambda: clock() + 400 * len(skipped)  # each epoch seems to take a while

    def rate(epoch, rate):
        skipped.append(epoch)
        if (ATTEMPT, epoch) == (1, 2):
            sys.exit(OOM)
        return rate

    def trained(*callbacks):
        keras.utils.set_random_seed(1)
        model = keras.Sequential([keras.Input([3]), keras.layers.Dropout(0.5), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        x = np.random.normal(size=(16, 3))
        model.fit(x, x[:, 0], 4, 4, shuffle=False, verbose=0, callbacks=list(callbacks))
        return model.get_weights()[0]

    resumed = trained(keras.callbacks.LearningRateScheduler(rate))
    print(skipped, (resumed == trained()).all())
"""


@pytest.mark.tensorflow
def test_the_summary_says_what_was_lost_and_the_backups_go(lab):
    lab.ladder("ladder: [{env: {TF_GPU_ALLOCATOR: memory_guard}}]")
    result = lab.run("--", *lab.job(JOB))
    assert (result.code, result.out) == (0, "[2, 3] True\n"), result.err
    assert "went on from epoch 3 of 4" in result.err
    assert result.record["fidelity"] == "unverified"
    assert "of attempt 1's work was lost" in result.err
    assert not list(lab.home.rglob("*.npz"))


@pytest.mark.parametrize(("ladder", "backed_up"), [("hang_grace: 1m", True), ("resume: false", False)])
def test_the_ladder_can_turn_it_off(lab, ladder, backed_up):
    lab.ladder(ladder)
    assert bool(read_job_config(lab.run("--", "printenv", VARIABLE).out.strip()).backup) == backed_up
