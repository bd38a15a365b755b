import itertools
import threading

import pytest

from components.base.threads import THREADS, in_threads


def test_results_keep_their_order_and_few_are_made_ahead():
    pieces = itertools.count()
    results = in_threads(lambda number: 2 * number, pieces)
    assert list(itertools.islice(results, 50)) == list(range(0, 100, 2))
    assert next(pieces) <= 50 + THREADS + 1


def test_threads_start_no_threads_of_their_own():
    def own_threads(_):
        return set(in_threads(lambda _: threading.get_ident(), range(4))) - {threading.get_ident()}

    assert not any(in_threads(own_threads, range(4)))


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda number: 1 / number, [2, 1, 0, 3]))
