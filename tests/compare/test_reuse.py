"""A stored trial is reused if and only if nothing that it ran or read has changed."""

import importlib
import os
import shutil
import subprocess
import sys
import types
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import compare
from compare.provenance import inputs, modules
from compare.provenance.digests import Present
from condmodel.errors import InputError
from tests.compare.own import PATH, Shrunk, study

ROOT = Path(__file__).parents[2]
HEAD = f"import functools, importlib, os, subprocess\nimport numpy as np\nfrom {PATH} import Shrunk\n"
# Each is a module in which `factor()` gets its value by another route.
ROUTES = {
    "submodule": "import lab.inner.values\ndef factor(): return lab.inner.values.F",
    "two imports deep": "import middle\ndef factor(): return middle.get()",
    "import in a function": "def factor():\n    from core import F\n    return F",
    "import by a computed name": "def factor(): return importlib.import_module('co' + 're'.lower()).F",
    "file read at import": "import eager\ndef factor(): return eager.get()",
    "file read in fit": "def factor(): return float(np.loadtxt('f'.join(['', '.txt'])))",
    "cached file": "@functools.cache\ndef factor(): return float(open('f.txt').read())",
    "reader in C": (
        "import pyarrow as pa, pyarrow.parquet as pq\ndef factor(name='f'):\n"
        "    return pq.read_table(pa.memory_map(f'{name}.parquet'))['f'][0].as_py()"
    ),
    "listing": "def factor(): return float(os.listdir('named')[0])",
    "variable": "def factor(): return float(os.getenv('MY_' + 'factor'.upper()))",
}
FIT = """
class Mine(Shrunk):
    def fit(self, X, y):
        self.factor = factor()
        super().fit(X, y)
"""


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def set_factor(tmp_path, monkeypatch):
    """A user's folder, and a function that changes one number wherever it is kept."""
    monkeypatch.chdir(tmp_path)
    put("middle.py", "def get():\n    import core\n    return core.F")
    put("eager.py", "def get():\n    import loader\n    return loader.F")
    put("loader.py", "F = float(open('f' + '.txt'.lower()).read())")
    put("lab/__init__.py", "")

    def set_factor(value):
        for name in ("core.py", "lab/inner/values.py"):
            put(name, f"F = {value}")
        put("f.txt", str(value))
        shutil.rmtree("named", ignore_errors=True)
        put(f"named/{value}", "")
        pq.write_table(pa.table({"f": [value]}), "f.parquet")
        monkeypatch.setenv("MY_FACTOR", str(value))

    set_factor(1.0)
    yield set_factor
    modules.use_folder(ROOT)


def run(*methods, workers=0, **changes):
    return compare.run(study(*methods, **changes), "out", workers).trials()


@cache
def right(factor):
    return compare.run(study(Shrunk(factor)), workers=0).trials()["excess_risk"].tolist()


@pytest.mark.parametrize("route", ROUTES)
def test_a_change_is_seen_by_every_route_and_no_change_is_not(set_factor, route):
    put("mine.py", HEAD + ROUTES[route] + FIT)
    first = run("mine:Mine", "mle")
    assert run("mine:Mine", "mle", "ridge", replicates=8).query("method != 'ridge' and replicate < 6")[
        "fit_seconds"
    ].tolist() == pytest.approx(first["fit_seconds"].tolist(), rel=0, abs=0)
    set_factor(0.5)
    changed = run("mine:Mine", "mle")
    assert changed["excess_risk"][:6].tolist() == right(0.5) != first["excess_risk"][:6].tolist()
    assert changed[6:].equals(first[6:])
    set_factor(1.0)
    assert run("mine:Mine", "mle").equals(first)


def test_a_file_that_another_method_cached_counts_for_both_in_a_worker(set_factor):
    put("store.py", "import os\nKEPT = {}")
    put("first.py", HEAD + "import store\ndef factor(): return store.KEPT.setdefault(0, read())" + FIT)
    put(
        "first.py",
        Path("first.py").read_text() + "def read(): return float(open('f' + os.extsep + 'txt').read())",
    )
    put("second.py", HEAD + "def factor(): return importlib.import_module('store').KEPT[0]" + FIT)
    methods = [{"name": f"{name}:Mine", "label": name} for name in ("first", "second")]
    first = run(*methods, workers=1)
    assert run(*methods, workers=1).equals(first)
    set_factor(0.5)
    assert run(*methods, workers=1)["excess_risk"].tolist() == 2 * right(0.5)


def test_another_modules_method_and_unrelated_files_do_not_matter(set_factor):
    for name in ("one", "two"):
        put(f"{name}_model.py", HEAD + f"def factor(): return len('{name}')" + FIT)
    methods = [{"name": f"{name}_model:Mine", "label": name} for name in ("one", "two")]
    first = run(*methods)
    set_factor(0.5)
    put("two_model.py", HEAD + "def factor(): return 0.5" + FIT)
    second = run(*methods)
    assert second[:6].equals(first[:6])
    assert second["excess_risk"][6:].tolist() == right(0.5)


def test_a_method_that_starts_a_program_is_always_run_again(set_factor, capsys):
    put(
        "mine.py", HEAD + "def factor(): return float(subprocess.check_output('cat f.tx?', shell=True))" + FIT
    )
    run("mine:Mine")
    set_factor(0.5)
    assert run("mine:Mine")["excess_risk"].tolist() == right(0.5)
    assert "starts another program" in capsys.readouterr().err


def test_trials_of_a_module_older_than_its_file_are_never_reused(set_factor):
    put("mine.py", HEAD + ROUTES["import in a function"] + FIT)
    run("mine:Mine")
    held = sys.modules["mine"].Mine
    set_factor(0.5)
    assert "core.py may have changed" in compare.run(study(held), "out", 0).notes[0]
    shutil.rmtree("__pycache__", ignore_errors=True)  # Python trusts it after an edit within the second
    importlib.reload(sys.modules["core"])
    assert run(held)["excess_risk"].tolist() == right(0.5)


def test_two_studies_each_get_the_module_beside_them(set_factor):
    for folder, factor in [("a", 1.0), ("b", 0.5)]:
        put(f"{folder}/mine.py", HEAD + f"def factor(): return {factor}" + FIT)
        put(f"{folder}/s.toml", "sizes=10\nreplicates=6\nqueries=5\nscenario='linear'\nmethod='mine:Mine'")
        assert compare.run(f"{folder}/s.toml", "out", 0).trials()["excess_risk"].tolist() == right(factor)


def test_a_file_that_changes_during_a_run_is_refused(set_factor):
    swap = "def factor():\n    value = float(open('f.txt').read())\n"
    swap += "    if os.path.exists('core.py'): os.replace('g.txt', 'f.txt'); os.remove('core.py')\n"
    swap += "    return value"
    put("g.txt", "0.5")
    put("mine.py", HEAD + swap + FIT)
    with pytest.raises(InputError, match=r"f\.txt changed during the run"):
        run("mine:Mine")
    assert "the trials disagree" in compare.load("out").notes[0]
    assert run("mine:Mine")["excess_risk"].tolist() == right(0.5)


def test_an_installed_library_counts_by_its_version(set_factor, monkeypatch, tmp_path):
    def install(version, factor):
        shutil.rmtree("site-packages", ignore_errors=True)
        put("site-packages/theirs.py", f"F = {factor}")
        put(f"site-packages/theirs-{version}.dist-info/RECORD", "theirs.py,,")
        put(f"site-packages/theirs-{version}.dist-info/METADATA", f"Name: theirs\nVersion: {version}\n")
        sys.modules.pop("theirs", None)

    install("1.0", 1.0)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    put("mine.py", HEAD + "def factor(): return importlib.import_module('theirs').F" + FIT)
    try:
        first = run("mine:Mine")
        assert run("mine:Mine").equals(first)
        install("1.1", 0.5)
        assert run("mine:Mine")["excess_risk"].tolist() == right(0.5)
    finally:
        sys.modules.pop("theirs", None)


def test_linking_a_library_into_another_environment_does_not_change_it(monkeypatch, tmp_path):
    library = tmp_path / "site-packages"
    put(library / "linked.py", "")
    put(library / "linked-1.dist-info/RECORD", "linked.py,,")
    put(library / "linked-1.dist-info/METADATA", "Name: linked\nVersion: 1\n")
    module = types.ModuleType("linked")
    module.__file__, module.__version__ = str(library / "linked.py"), "0.9"
    monkeypatch.setitem(sys.modules, "linked", module)
    monkeypatch.setattr(modules, "started", lambda: (library / "linked.py").stat().st_ctime - 1)
    os.utime(library, (0, 0))
    os.link(library / "linked.py", tmp_path / "elsewhere.py")
    assert not any("linked" in key for key in inputs.outdated_common())
    os.utime(library)  # as an installer does
    assert any("linked" in key for key in inputs.outdated_common())


def test_any_file_of_a_package_changes_its_digest(set_factor):
    modules.use_folder(Path.cwd())
    seen = {Present()["package lab"]}
    for name in ("lab/pathwise.py", "lab/new/deep/plots.py", "lab/__init__.py"):
        put(name, "x = 1")
        seen.add(Present()["package lab"])
    assert len(seen) == 4


def test_a_change_to_klrisk_reruns_the_trials_that_loaded_it(set_factor):
    for package in ROOT.glob("*/py.typed"):
        shutil.copytree(package.parent, Path("copy", package.parent.name))
    code = f"import compare; compare.run({study('smp', replicates=2)}, 'o', 0)"

    def trials():
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": "copy"}, check=True)
        return compare.load("o").trials()

    first = trials()
    put("copy/bayesmix/new.py", "")
    assert trials().equals(first)
    put("copy/improper/newer/pathwise.py", "")
    assert not trials()["fit_seconds"].equals(first["fit_seconds"])
