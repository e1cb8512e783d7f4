"""`open_review`, for a project or a run."""

import getpass
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.project_review.session import ProjectReview
from relabel_plugin.workflows.review.session import Review


def open_review(
    run_directory: PathLike, reviewer: str | None = None, reliability: float | None = None
) -> Any:
    """Start or resume the `ProjectReview` of a project, or the `Review` of a run.

    reviewer: the name that is stored with each decision; by default the user's login.
    reliability: the fraction of this reviewer's decisions that are right; by default 0.98.
    """
    if reliability is not None and not 0.5 < reliability < 1:
        raise InputError(f"reliability must be above 0.5 and below 1, not {reliability}")
    project = ProjectDirectory(run_directory)
    review = ProjectReview(project) if project.is_project() else Review(RunDirectory(run_directory))
    review.reviewer, review.reliability = reviewer or getpass.getuser(), reliability
    return review
