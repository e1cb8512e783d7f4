import pytest

import relabel_plugin
from tests.workflows.project_review.helpers import write_sample_project, write_small_project


@pytest.fixture
def project(tmp_path):
    return write_small_project(tmp_path / "project")


@pytest.fixture
def review(project):
    return relabel_plugin.open_review(project, reviewer="first")


@pytest.fixture
def sample_project(tmp_path):
    return write_sample_project(tmp_path / "sample")
