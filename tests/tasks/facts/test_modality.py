import pytest

from relabel_plugin.tasks.facts.modality import is_asserted


@pytest.mark.parametrize(
    "prefix",
    [
        "Acme was not founded by ",
        "Acme wasn\u2019t founded by ",
        "Acme never hired ",
        "If Ada lives in ",
        "We asked whether aspirin causes ",
        "There is no evidence that aspirin causes ",
        "Acme plans to acquire ",
        "Ada denied that she had married ",
    ],
)
def test_is_asserted_rejects_denial_and_supposition(prefix):
    assert not is_asserted(prefix)


@pytest.mark.parametrize(
    "prefix",
    [
        "Acme was founded by ",
        "Ada not only founded ",
        "Ada was not born in Oslo but in ",
        "Ada, who never married, was born in ",
        "Although it was not planned, Acme acquired ",
        "Notting Hill stars ",
        "Never Let Me Go stars ",
        "Her novel If Tomorrow Comes was published in ",
    ],
)
def test_is_asserted_accepts_cue_outside_the_clause_or_in_a_title(prefix):
    assert is_asserted(prefix)
