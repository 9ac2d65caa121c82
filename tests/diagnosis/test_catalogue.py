import pytest

from launcher.diagnosis.catalogue import catalogue, own_signature, shipped
from launcher.diagnosis.matcher import Matcher
from launcher.diagnosis.tracebacks import LANDMARKS
from launcher.model.failure import Kind, Strength
from tests.diagnosis.samples import BUG, CUDNN_VERSION, TORCH_OOM, kind, progress, scan, traceback, verdict

FACTS = ("no-gpu", "on-gpu", "free-memory", "sigkill", "peer", "interrupt", "driver")
FACTS += ("maybe-size", "maybe-workers", "fixed-size")


def own(kind, text=None, regex=None, strength=Strength.FATAL):
    return catalogue([own_signature("mine", kind, text, regex, strength, "Call the lab.")])


def test_the_shipped_catalogue_is_consistent():
    by_name = {signature.name: signature for signature in shipped()}
    assert len(by_name) == len(shipped())
    for signature in shipped():
        assert signature.advice.endswith(".")
        assert signature.tells in (None, *FACTS)
        assert all(by_name[name].strength is Strength.SYMPTOM for name in signature.explains)


def test_no_phrase_is_hidden_by_an_earlier_signature():
    matcher = Matcher(shipped(), ())
    hidden = [
        (signature.name, phrase, found and found[0].name)
        for signature in shipped()
        if signature.regex is None
        for phrase in signature.phrases
        if not (found := matcher.match(" 1 ".join(phrase), source="".join(signature.raised_by)))
        or found[0] is not signature
    ]
    assert hidden == []


def test_ordinary_output_is_only_skimmed():
    lines = [
        "Epoch 3/10 - loss: 0.1 - mean_squared_error: 0.2 - distilled_loss: 0.3",
        '{"step": 3, "file": "a.png", "device": "cuda:0", "max_memory": 3921, "lr": 1e-3}',
        "\x1b[1m3/9\x1b[0m \x1b[32m━━━━\x1b[0m 2ms/step - Test Error: 0.3",
    ]
    matcher = Matcher(shipped(), LANDMARKS)
    assert matcher.candidates("\n".join([*lines, TORCH_OOM]).encode()) == [3]


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        ({"text": "Pool is FULL"}, "trainer: pool   is full!"),
        ({"text": "a (b) ... [c]*"}, "a (b) ... [c]*"),
        ({"text": "E42"}, "code \x1b[1mE42\x1b[0m"),
        ({"text": "显存不足"}, "错误 显存不足"),
        ({"regex": r"^lost \d+ shards$"}, "lost 12 shards"),
        ({"regex": r"^lost \d+ shards$"}, "[rank1]: lost 12 shards"),
        ({"regex": r"rank1.*lost"}, "[rank1]: lost 12 shards"),
    ],
)
def test_a_users_signature_decides(pattern, line):
    result = verdict(progress(3), line, signatures=own(Kind.GPU_OOM, **pattern))
    assert (result.kind, result.advice, result.signature) == ("gpu_oom", "Call the lab.", "mine")


def test_a_users_signature_outranks_ours():
    assert kind(TORCH_OOM, signatures=own(Kind.OTHER, "out of memory")) == "other"
    signatures = own(Kind.GPU_FAULT, "link down")
    assert kind(CUDNN_VERSION, "link down", TORCH_OOM, traceback(BUG), signatures=signatures) == "gpu_fault"


def test_a_users_signature_can_excuse_a_line():
    signatures = own(Kind.NONE, "probe:")
    assert scan("probe: CUDA out of memory", signatures=signatures).suspicion is None
    assert scan("train: CUDA out of memory", signatures=signatures).suspicion


def test_a_silenced_signature_does_not_hand_its_lines_to_a_broader_one():
    name = verdict(TORCH_OOM).signature
    assert kind(TORCH_OOM, signatures=catalogue(silenced=[name])) == "other"


@pytest.mark.parametrize(
    ("text", "regex", "message"),
    [
        (None, None, "either"),
        ("a", "b", "not both"),
        ("  ", None, "empty"),
        (None, "", "empty"),
        ("one\ntwo", None, "several lines"),
        (None, "(oom", "not valid"),
        (None, "a{99999999999999999999}", "not valid"),
        (None, ".*", "every line"),
        (None, "oom|", "every line"),
        (None, r"\w+", "every line"),
    ],
)
def test_a_useless_pattern_is_refused(text, regex, message):
    with pytest.raises(ValueError, match=f"`mine`.*{message}"):
        own(Kind.GPU_OOM, text, regex)
