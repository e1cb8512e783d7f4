import json
from pathlib import Path

from relabel_plugin.cli.main import main
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.configs import evaluate_config
from relabel_plugin.workflows.train import train_config

ROOT = Path(__file__).parents[1]
TYPING_SAMPLE, RELATION_SAMPLE = ROOT / "fixtures" / "typing", ROOT / "fixtures" / "relations"
NER_SAMPLE, PROJECT_SAMPLE = ROOT / "fixtures" / "ner", ROOT / "fixtures" / "project"


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").split("\n") if line]


def write_jsonl(path, records):
    Path(path).write_text("".join(json.dumps(r) + "\n" for r in records), encoding="utf-8")
    return str(path)


def read_metrics(run_directory, epoch=None):
    name = "metrics.json" if epoch is None else f"metrics_epoch_{epoch}.json"
    return json.loads((run_directory / name).read_text())


def run_cli(capsys, *arguments):
    """The exit status, stdout and stderr of a `relabel` command."""
    capsys.readouterr()
    return main(list(map(str, arguments))), *capsys.readouterr()


def make_small_config(name, **arguments):
    """A shipped config with small layers, which trains in a second or two."""
    defaults = {"precision": "float32"}
    if not arguments.keys() & {"vectors", "transformer"}:
        defaults["pretrained"] = "none"
    config = evaluate_config(name, defaults | arguments)
    model = config["model"]
    for encoder in model.get("encoders", ()):
        if "hidden_size" in encoder:
            encoder["hidden_size"] = 24
    if "mlp" in model:
        model["mlp"]["hidden_sizes"] = [48 for _ in model["mlp"]["hidden_sizes"]]
    if "filters" in model.get("encoder", ()):
        model["encoder"]["filters"] = 40
    return config


def train_small(name, run_directory, overrides=None, recover=False, **arguments):
    from relabel_plugin.training.launch import apply_overrides

    config = apply_overrides(make_small_config(name, **arguments), overrides or {})
    train_config(config, RunDirectory(run_directory), recover)
    return run_directory


def make_typing_record(sentence, start, end, *labels, **extra):
    mentions = [{"start": start, "end": end, "labels": list(labels), **extra}]
    return {"tokens": sentence.split(), "mentions": mentions}


def make_relation_record(sentence, head, tail, relation=None, **extra):
    """`head` and `tail` are single tokens of `sentence`."""
    tokens = sentence.split()
    h, t = ({"name": n, "pos": [tokens.index(n), tokens.index(n) + 1]} for n in (head, tail))
    return {"token": tokens, "h": h, "t": t, "relation": relation, **extra}


def read_gold_labels(sample_directory):
    """The true labels by mention id, or by entity pair."""
    gold_labels = {}
    for record in read_jsonl(sample_directory / "train_true.jsonl"):
        for mention in record.get("mentions", ()):
            gold_labels[mention["id"]] = set(mention["labels"])
        if "relation" in record:
            pair = record["h"]["name"], record["t"]["name"]
            gold_labels.setdefault(pair, set()).add(record["relation"])
    return gold_labels


def count_corrections(run_directory, sample_directory):
    """The planted errors that a run fixed and missed, and the correct labels that it broke."""
    gold_labels, counts = read_gold_labels(sample_directory), {"fixed": 0, "missed": 0, "broken": 0}
    for issue in read_jsonl(run_directory / "label_issues.jsonl"):
        gold = gold_labels[issue["id"] if isinstance(issue["id"], str) else tuple(issue["id"][:2])]
        if not gold & set(issue["given"]):
            counts["fixed" if issue["label"] in gold else "missed"] += 1
        elif issue["label"] not in issue["given"]:
            counts["broken"] += 1
    return counts
