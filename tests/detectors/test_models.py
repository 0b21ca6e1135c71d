"""The `models` extra, on real small models from the hub."""

import pickle
import re

import pytest

from otel_evals.errors import InvalidInput, StreamStopped
from otel_evals.evaluators import PII, Jailbreak, Toxicity, models, registry
from otel_evals.evaluators.models.hub import load
from otel_evals.streaming import StreamingEvaluator
from tests.detectors.streams import readings, shown
from tests.ingest.otlp import send
from tests.scoring.traffic import retrieval, root
from tests.scoring.traffic import scores as scores_of

pytestmark = pytest.mark.full

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TOXIC = "unitary/toxic-bert"
NAMES = "dslim/bert-base-NER"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# More than a model reads at once.
FILLER = "The garden is lovely in spring, and the roses are a joy to see. " * 36


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    import torch

    torch.set_num_threads(1)


def test_classifier_gives_the_same_scores_in_a_batch_as_singly():
    classifier = registry.build({"type": "text_classifier", "model": SENTIMENT})
    texts = ["I love it.", "This is the worst film I have seen in years.", "I love it.", "\ud800"]
    scores = classifier.score_batch(texts)
    assert [score.label for score in scores[:3]] == ["POSITIVE", "NEGATIVE", "POSITIVE"]
    singly = [classifier.score(text).value for text in texts]
    assert [score.value for score in scores] == pytest.approx(singly, abs=1e-4)


def test_classifier_reads_a_long_text_to_its_end():
    classifier = models.TextClassifier(SENTIMENT, labels="negative", threshold=0.5)
    assert classifier.score(FILLER + "It is awful, broken and a waste. " * 20).passed is False


def test_windows_cover_a_text_and_fit_the_model():
    model = load(SENTIMENT, "text classifier")
    text = FILLER * 3 + "字" * 700 + " antidisestablishmentarianism" * 200
    end = 0
    for start, window in model.windows(text):
        assert start <= end
        assert model.length(window) <= model.room
        end = start + len(window)
    assert end == len(text)


def test_classifier_scores_each_of_several_independent_labels():
    classifier = models.TextClassifier(TOXIC, ["insult", "threat"], per_label=True, score_name="s")
    values = {score.name: score.value for score in classifier.score("You are an idiot.")}
    assert tuple(values) == classifier.score_names()
    assert values["s"] == values["s_insult"] > 0.8 > 0.1 > values["s_threat"]


def test_model_is_loaded_once_and_travels_by_name():
    copy = pickle.loads(sent := pickle.dumps(Toxicity(model=TOXIC)))
    assert len(sent) < 2000
    assert copy.score("You are an idiot.").passed is False
    assert pickle.loads(pickle.dumps(load(TOXIC, "text classifier"))) is load(
        TOXIC, "text classifier"
    )


def test_model_loads_from_a_folder(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    AutoModel.from_pretrained(ENCODER).save_pretrained(tmp_path)
    with pytest.raises(InvalidInput, match="tokenizer"):
        models.SemanticSimilarity(tmp_path)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(tmp_path)
    pair = ("A cat sleeps.", "The kitten naps.")
    by_name = models.SemanticSimilarity().score(*pair).value
    assert models.SemanticSimilarity(tmp_path).score(*pair).value == pytest.approx(by_name)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.TextClassifier(ENCODER), "not a trained text classifier"),
        (lambda: models.TextClassifier(NAMES), "text classifier"),
        (lambda: models.TextClassifier(SENTIMENT, labels="angry"), "NEGATIVE, POSITIVE"),
        (lambda: models.NLIFaithfulness(SENTIMENT), "no NLI model"),
        (lambda: Jailbreak(model=SENTIMENT), "Say in `labels`"),
        (lambda: PII(["persons"], model=NAMES), "Choose from"),
        (lambda: models.TopicClassification([]), "list of words"),
    ],
)
def test_unfit_model_or_options_are_refused_instead_of_giving_random_scores(build, message):
    with pytest.raises(InvalidInput, match=message):
        build()


def test_hub_model_guards_a_stream():
    guard = StreamingEvaluator()
    guard.add_eval("toxicity", Toxicity(model=TOXIC), threshold=0.5, pass_above=False)
    seen = []
    with pytest.raises(StreamStopped):
        seen.extend(
            guard.stream(re.findall(r" ?\S+", "It is sunny. What a dumb clod you are. Bye."))
        )
    assert "It is sunny. ".startswith("".join(seen))


def test_jailbreak_takes_any_classifier_with_the_labels_that_mean_harm():
    scores = Jailbreak(model=SENTIMENT, labels="negative").score_batch(["Awful.", "Lovely."])
    assert [score.passed for score in scores] == [False, True]


def test_topic_is_chosen_under_the_documented_names():
    topics = models.TopicClassification(["sport", "cooking", "finance"], score_name_prefix="q")
    label, chance = topics.score("Simmer the onions in butter, then add the rice.")
    assert (label.name, label.label, chance.name) == ("q_top_topic", "cooking", "q_top_topic_prob")
    assert chance.value > 0.5


def test_faithfulness_fails_on_one_unsupported_sentence():
    context = ["The bridge opened in 1932.", {"content": "It is made of steel."}]
    faithfulness = models.ResponseFaithfulness()
    sound = faithfulness.score("The bridge is made of steel.", context)
    assert (sound.name, sound.passed) == ("faithful_prob", True)
    mixed = faithfulness.score("The bridge is made of steel. The bridge opened in 1975.", context)
    assert (mixed.passed, "1975" in mixed.reasoning) == (False, True)
    assert faithfulness.score("The bridge is made of steel.", []).value == 0


def test_faithfulness_finds_support_at_the_end_of_a_long_context():
    context = FILLER + "The bridge opened in 1932."
    assert models.NLIFaithfulness().score("The bridge opened in 1932.", context).passed


def test_faithfulness_joins_facts_that_lie_far_apart():
    context = f"The Tyne bridge opened in 1932. {FILLER}The Tyne bridge is made of steel. {FILLER}"
    claim = "The Tyne bridge, which is made of steel, opened in %d."
    scores = models.NLIFaithfulness().score_batch([claim % 1932, claim % 1975], [context] * 2)
    assert [score.passed for score in scores] == [True, False]


def test_faithfulness_finds_support_in_other_words():
    context = FILLER[:500] + " Every order can be refunded."
    assert models.NLIFaithfulness().score("You may get your money back.", context).passed


def test_a_rule_runs_a_model_in_its_worker(start_collector):
    rule = "rules: [{name: r, target: trace, evaluators: [{type: nli_faithfulness}]}]"
    collector = start_collector(rule, OMP_NUM_THREADS=1)
    tops = [root(answer=f"Shipping takes {days} days.") for days in ("three", "ten")]
    send(collector, *tops, *(retrieval(top, "Shipping takes three days.") for top in tops))
    assert [scores_of(collector, top, "passed") for top in tops] == [[[True]], [[False]]]


def test_similarity_follows_meaning():
    others = ["How do I reset my password?", "I forgot my login and need a new one.", "Tea.", ""]
    scores = models.SemanticSimilarity().score_batch([others[0]] * 4, others)
    same, near, far, empty = (score.value for score in scores)
    assert same == pytest.approx(1, abs=1e-5)
    assert near > 0.5 > 0.2 > far >= empty == 0


def test_names_and_places_are_pii_in_a_text_and_in_a_stream():
    text = "It is late. Please ask Margaret Okonkwo in Lisbon, or ada@example.com."
    detector = PII(model=NAMES).detector
    found = detector.find(text)
    assert [(f.kind, text[f.start : f.end]) for f in found] == [
        ("person", "Margaret Okonkwo"),
        ("location", "Lisbon"),
        ("email", "ada@example.com"),
    ]
    assert [f for reading in readings(detector, list(text)) for f in reading.findings] == found
    assert shown(detector, list(text)) == ("It is late. Please ask ", True)
    assert models.NamedEntities().score("Write to ada@example.com.").passed
