"""The histograms beside the plots over time."""

import pytest

from gssr.analysis.per_gpu import reduce
from gssr.pipeline import analyze
from tests.support.synthetic import write_rank


@pytest.mark.parametrize("stride", [1, 2, 4, 7])
def test_a_stride_cannot_keep_in_step_with_the_job(tmp_path, monkeypatch, stride):
    """Every fourth sample dips, on all GPUs at once."""
    for rank in range(8):
        load = {"sm_active": lambda time: 0.2 + 0.7 * (time % 2 > 0)}
        write_rank(tmp_path, {rank % 4: load}, 280, node=f"n{rank // 4}", rank=rank, size=8)
    monkeypatch.setattr(reduce, "_ENOUGH_FOR_A_HISTOGRAM", 8 * 559 // stride)
    (result,) = analyze([tmp_path]).results
    seconds = result.summary.histograms["sm_active"].seconds
    assert seconds.sum() == pytest.approx(8 * 280 / stride)
    assert (seconds[[16, 72]] / seconds.sum()).tolist() == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("ranks", [(0, 1), (0, 4), (0, 8)])
def test_nor_can_it_where_one_rank_has_a_whole_node(tmp_path, monkeypatch, ranks):
    """Two of every eight samples dip."""
    gpus = {gpu: {"sm_active": lambda time: 0.2 + 0.7 * (time % 4 > 0.5)} for gpu in range(4)}
    for rank in ranks:
        write_rank(tmp_path, gpus, 280, node=f"n{rank}", rank=rank, size=ranks[-1] + 1)
    monkeypatch.setattr(reduce, "_ENOUGH_FOR_A_HISTOGRAM", 559)
    (result,) = analyze([tmp_path]).results
    assert result.summary.histograms["sm_active"].seconds[[16, 72]].tolist() == pytest.approx([70, 210])


def test_a_lone_gpu_and_its_host_count_every_sample(tmp_path, monkeypatch):
    """No other GPU could count the samples in between."""

    def rhythm(time):
        return 0.2 + 0.7 * (time % 2 > 0)

    write_rank(tmp_path, {0: {"sm_active": rhythm}}, 280, host={"busiest_thread": rhythm})
    monkeypatch.setattr(reduce, "_ENOUGH_FOR_A_HISTOGRAM", 559 // 4)
    (result,) = analyze([tmp_path]).results
    for name in ("sm_active", "busiest_thread"):
        assert result.summary.histograms[name].seconds[[16, 72]].tolist() == pytest.approx([70, 210])
