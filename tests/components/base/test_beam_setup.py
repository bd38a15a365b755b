import collections

import pytest

from components.base.beam_setup import EachShard, computed


def total(counts):
    return sum(counts, collections.Counter())


@pytest.mark.parametrize("shards", [0, 1, 25])
@pytest.mark.parametrize("workers", [1, 2])
def test_each_shard_is_merged_once_by_one_worker_or_several(tmp_path, shards, workers):
    names = [f"shard {number}" for number in range(shards)]
    counted = EachShard(names, lambda name: collections.Counter([name]), merge=total)
    flags = [f"--direct_num_workers={workers}"]
    assert computed(lambda root: root | counted, flags, str(tmp_path)) == dict.fromkeys(names, 1)
