"""The cassette folder as a git revision has it."""

import os
import subprocess
from pathlib import Path

from llmtape._errors import ConfigError


def check_out(revision: str, folder: Path, scratch: Path) -> Path:
    """Returns the copy's folder, which lies in `scratch`. The repository is left as it is."""
    start = next(each for each in (folder, *folder.parents) if each.is_dir())
    outside = f"{folder} is not in a git repository, so there is no revision to compare with."
    top = Path(os.fsdecode(_git(start, outside, "rev-parse", "--show-toplevel").rstrip(b"\r\n")))
    unknown = f"git knows no revision {revision!r}. Name a commit, a branch or a tag."
    wanted = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    commit = _git(top, unknown, *wanted).decode().strip()
    inside = folder.relative_to(top.resolve())
    failed, index = f"git can't read the cassettes of {revision}.", scratch / "index"
    # Through an index of its own, so that git applies the project's filters, such as LFS.
    _git(top, failed, "-c", "core.splitIndex=false", "read-tree", commit, index=index)
    listing = "--literal-pathspecs", "ls-files", "-z", "--", inside.as_posix()
    files, prefix = _git(top, failed, *listing, index=index), f"--prefix={scratch.as_posix()}/old/"
    _git(top, failed, "checkout-index", prefix, "-z", "--stdin", index=index, given=files)
    return scratch / "old" / inside


def _git(
    folder: Path, problem: str, *words: str, index: Path | None = None, given: bytes = b""
) -> bytes:
    # Git sets these for a hook. With them, it takes `folder` for the top of the repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        done = subprocess.run(
            ["git", *words], cwd=folder, env=env, input=given, capture_output=True
        )
    except OSError as error:
        raise ConfigError(f"Can't run git: {error.strerror}.") from None
    if done.returncode:
        raise ConfigError(f"{problem}\n{done.stderr.decode(errors='replace')}".strip())
    return done.stdout
