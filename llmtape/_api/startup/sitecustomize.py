"""Sets up each Python that a command of llmtape starts, or pytest with `untaped = "refuse"`.

Its folder is on PYTHONPATH. It waits for the first import of an SDK or an HTTP client,
so other programs pay nothing. With `--tape` it opens that tape at once.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
# Not imported: that would load llmtape in every program, and this Python may not have it.
_table: "dict[str, set[str]]" = {}
with open(os.path.join(_HERE, "..", "..", "_config", "adapter_table.py"), "rb") as _file:
    exec(_file.read(), _table)


class _Watcher:
    has_fired = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if self.has_fired or name not in {*_table["CLIENTS"], "http.client"}:
            return None
        self.has_fired = True
        try:
            from llmtape._api.tape import watch_untaped
        except ImportError:  # another Python, which has no llmtape
            return None
        from importlib.util import find_spec

        watch_untaped()
        # Start this import's search again, so that it meets the hooks that are now in place.
        return find_spec(name)


class _Refuser:
    """In a Python that has no llmtape, an SDK's calls would pass the tape by."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _table["SDKS"]:
            raise RuntimeError(
                f"llmtape run --tape can't tape {name} in {sys.executable}, which has no llmtape. "
                "Install it there, or use llmtape serve."
            )


def _enter_the_commands_tape() -> None:
    try:
        from llmtape._api.command_tape import enter_for_life
    except ImportError:
        sys.meta_path.insert(0, _Refuser())
        return
    try:
        enter_for_life()
    except Exception as error:  # Python would print it, and run the program with no tape.
        print(f"llmtape: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def _stay_off_the_network() -> None:
    try:
        from llmtape._adapters.guard.network import stay_on_this_machine
    except ImportError:
        return
    stay_on_this_machine()


def _note_old_cassette(event: str, args: "tuple[object, ...]") -> None:
    """So `llmtape migrate` sees what a test reads through vcrpy itself, in any process."""
    if event != "open" or not isinstance(args[0], (str, os.PathLike)):
        return
    test, path = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0], args[0]
    if os.path.basename(path) in _old_names:
        with open(os.path.join(_migration, "opened"), "a", encoding="utf-8") as file:
            file.write(f"{test}\0{os.path.realpath(path)}\n")
        if test and "LLMTAPE_STOP_AT_CASSETTE" in os.environ:  # vcrpy might record over it.
            raise RuntimeError("llmtape migrate only wanted to know that this test needs it.")


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if "LLMTAPE_OFFLINE" in os.environ:
    _stay_off_the_network()
if _migration := os.environ.get("LLMTAPE_MIGRATION", ""):
    with open(os.path.join(_migration, "names"), "rb") as _file:
        _old_names = set(os.fsdecode(_file.read()).split("/"))
    sys.addaudithook(_note_old_cassette)
else:
    sys.meta_path.insert(0, _Watcher())  # type: ignore[arg-type]
if "LLMTAPE_COMMAND_TAPE" in os.environ:
    _enter_the_commands_tape()
_run_the_one_that_this_hides()
