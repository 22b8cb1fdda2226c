"""The true figures of the samples and the cases hold on Windows."""

import pytest
import test_truth
from harness import ROOT
from windows_harness import QuickLore

from backlore import Library


@pytest.mark.parametrize(("home", "session"), test_truth.SESSIONS)
def test_a_sample_has_its_true_figures_and_texts(request, home, session):
    test_truth.assert_true_figures(lore := request.getfixturevalue(home), session)
    with Library.open(lore.state) as library:
        for needle in session["needles"]:
            hits = library.search(needle["text"], exact=True, limit=50)
            assert session["id"] in [hit.session.native_id for hit in hits], needle


@pytest.mark.parametrize("case", sorted((ROOT / "tests/cases").iterdir()), ids=lambda case: case.name)
def test_case(case, tmp_path, monkeypatch):
    monkeypatch.setattr(test_truth, "Lore", QuickLore)
    test_truth.test_case(case, tmp_path)
