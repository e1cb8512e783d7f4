"""Incremental steps. Their outputs are staged, and replace the project's when all have finished."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from relabel_plugin.io.files import PathLike, write_json
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.version import __version__

_DIGEST_LENGTH = 24


class _StepRecord(msgspec.Struct):
    inputs: dict[str, str]  # a digest by description
    outputs: list[str]  # relative to the project
    digest: str | None = None  # of the outputs; `None` until the step has finished
    seconds: float = 0.0


class _State(msgspec.Struct):
    steps: dict[str, _StepRecord] = {}
    location: str = ""  # the project's absolute path at that time
    is_complete: bool = False  # staged outputs only: the build may publish them


class StepRunner:
    """The caller must hold the project's lock."""

    def __init__(self, project: ProjectDirectory, notify: Callable[[str], None]) -> None:
        self._project, self._notify = project, notify
        self._staging = ProjectDirectory(project.staging_directory)
        self._published, self._staged = _read_state(project), _read_state(self._staging)
        self.previous_location = self._staged.location or self._published.location
        self.executed_steps: list[str] = []
        self._visited_steps = set[str]()
        if self._staged.is_complete:  # the last build was interrupted while publishing
            self._visited_steps = set(self._staged.steps)
            self.publish()

    def run_step(
        self,
        name: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[PathLike],
        write_outputs: Callable[..., object],
        is_quiet: bool = False,
    ) -> str:
        """Call `write_outputs` with a staged path for each output, unless they are up to date.

        inputs: by description, the JSON values that determine the outputs. If they equal those of
            an interrupted call, its partial outputs are kept.
        Returns the digest of the outputs.
        """
        digests = {key: compute_digest(v) for key, v in {**inputs, "release": __version__}.items()}
        paths = [Path(path).relative_to(self._project.path).as_posix() for path in outputs]
        self._visited_steps.add(name)
        published, staged = self._published.steps.get(name), self._staged.steps.get(name)
        is_current = _is_current(published, digests, self._project)
        if staged and (is_current or staged.inputs != digests):
            del self._staged.steps[name]
            staged = None
        if published and is_current:
            return str(published.digest)
        if staged and _is_current(staged, digests, self._staging):
            return str(staged.digest)
        staged_paths = [self._staging.path / path for path in paths]
        for path in () if staged else staged_paths:
            _remove_path(path)
        if not is_quiet:
            self._notify(f"{name}{_explain_step(published, staged, digests)}")
        record = self._staged.steps[name] = _StepRecord(digests, paths)
        self._write_state(self._staged, self._staging)
        start = time.monotonic()
        write_outputs(*staged_paths)
        record.digest, record.seconds = compute_file_digest(staged_paths), time.monotonic() - start
        self._write_state(self._staged, self._staging)
        self.executed_steps.append(name)
        return record.digest

    def locate_output(self, path: PathLike) -> Path:
        """Where the current version is of an output whose step has been run."""
        relative_path = Path(path).relative_to(self._project.path).as_posix()
        is_staged = any(relative_path in step.outputs for step in self._get_staged_steps().values())
        return self._staging.path / relative_path if is_staged else Path(path)

    def publish(self) -> None:
        """Move the staged outputs into the project. The next runner completes a partial call."""
        finished = self._get_staged_steps()
        self._staged = _State(finished, is_complete=True)
        self._write_state(self._staged, self._staging)
        for path in (path for step in finished.values() for path in step.outputs):
            source, target = self._staging.path / path, self._project.path / path
            if source.exists():
                target.parent.mkdir(exist_ok=True)
                if target.is_dir():
                    target.replace(source.with_name(f"{source.name}.old"))
                source.replace(target)
        self._published.steps |= finished
        self._write_state(self._published, self._project)
        shutil.rmtree(self._staging.path)
        self._staged = _State()

    def _get_staged_steps(self) -> dict[str, _StepRecord]:
        """An earlier build may have left others, which this one has not checked."""
        return {k: step for k, step in self._staged.steps.items() if k in self._visited_steps}

    def _write_state(self, state: _State, directory: ProjectDirectory) -> None:
        state.location = str(self._project.path.resolve())
        write_json(directory.steps_path, state)


def compute_digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:_DIGEST_LENGTH]


def compute_file_digest(paths: Iterable[PathLike]) -> str:
    """Of the content of files and directories, and of the names inside the directories."""
    digests = []
    for path in map(Path, paths):
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                content_digest = hashlib.file_digest(stream, "sha256").hexdigest()
            digests.append((ascii(file.relative_to(path).as_posix()), content_digest))
    return compute_digest(digests)


def _read_state(directory: ProjectDirectory) -> _State:
    """Without a readable state, every step is run."""
    try:
        return msgspec.json.decode(directory.steps_path.read_bytes(), type=_State)
    except (FileNotFoundError, msgspec.DecodeError):
        return _State()


def _is_current(step: _StepRecord | None, digests: dict[str, str], root: ProjectDirectory) -> bool:
    if step is None or step.digest is None or step.inputs != digests:
        return False
    return all((root.path / path).exists() for path in step.outputs)


def _explain_step(
    published: _StepRecord | None, staged: _StepRecord | None, digests: dict[str, str]
) -> str:
    if staged:
        return ", continuing an unfinished build"
    if published is None:
        return ""
    changed = [key for key, digest in digests.items() if published.inputs.get(key) != digest]
    reason = f"changed: {', '.join(changed)}" if changed else "its output is missing"
    duration = f"; took {tqdm.format_interval(published.seconds)} last time"
    return f" ({reason}{duration * (published.seconds >= 10)})"


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
