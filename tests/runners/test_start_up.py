import subprocess
import sys

from tests.support.runs import ROOT

PROGRAM = """
import sys
from runners import start_up

start_up.prepare()
import scipy.signal, scipy.stats

assert vars(scipy.stats) and not hasattr(scipy.stats, "__wrapped__")
assert "scipy.stats._stats_py" not in sys.modules
from scipy.signal import *
from scipy.stats.mstats import gmean

assert list(convolve([1, 2], [1, 1])) == [1, 3, 2] and gmean([1, 4]) == 2
assert list(scipy.stats.rankdata([5, 3])) == [2, 1] and not hasattr(scipy.stats, "nothing")
"""


def test_a_deferred_module_runs_at_its_first_use_and_works_as_ever():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=ROOT, check=True)
