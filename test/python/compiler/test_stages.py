"""Prepare, calibrate and convert, and the observers beside PyTorch's."""

import json
import resource

import pytest
import torch
from torch import nn
from torch.ao import quantization as ao

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, column, draw, function, trained

SHAPE = (2, 4, 6, 6)
SOURCES = {
    "uniform": lambda n: torch.rand(n) * 3 - 1,
    "normal": torch.randn,
    "positive": lambda n: torch.randn(n).abs() + 1,
    "rectified": lambda n: torch.randn(n).relu(),
    "long-tailed": lambda n: torch.randn(n) * torch.randn(n).exp(),
}


def choose(activation, batches):
    """The scale and the zero point of the input, in i8."""
    stages = Stages(
        function(lambda x: x + x),
        [(x,) for x in batches],
        qopt.Config(activation),
        guard=False,
        refine=False,
    )
    return stages.activation_qparams()[0]


def choose_in_torch(factory, batches):
    observer = factory()
    for x in batches:
        observer(x)
    scale, zero = observer.calculate_qparams()
    return float(scale), int(zero) - 128 * (observer.dtype == torch.quint8)


# The larger tensors are sampled.
sizes = pytest.mark.parametrize("size", [3000, 100_003])


@sizes
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("factory", "tolerance"),
    [
        (ao.MinMaxObserver, 1e-6),
        (ao.MinMaxObserver.with_args(dtype=torch.qint8, quant_min=-64, quant_max=63), 1e-6),
        (ao.MovingAverageMinMaxObserver.with_args(averaging_constant=0.2), 1e-5),
        # PyTorch spreads a symmetric range over 127.5 steps, and so clips its end.
        (ao.MinMaxObserver.with_args(dtype=torch.qint8, qscheme=torch.per_tensor_symmetric), 0.004),
        (ao.default_fixed_qparams_range_neg1to1_observer, 1e-6),
    ],
)
def test_range_observers_choose_as_torchs_do(size, source, factory, tolerance):
    """S3"""
    batches = [SOURCES[source](size) * (1 + index % 3) for index in range(6)]
    if factory is ao.default_fixed_qparams_range_neg1to1_observer:
        config = qopt.Config(ao.QConfig(factory, ao.default_weight_observer))
        stages = Stages(nn.Tanh(), [(x,) for x in batches], config, guard=False, refine=False)
        scale, zero = stages.activation_qparams()[-1]
    else:
        scale, zero = choose(ao.QConfig(factory, ao.default_weight_observer), batches)
    their_scale, their_zero = choose_in_torch(factory, batches)
    assert (scale, zero) == (pytest.approx(their_scale, rel=tolerance), their_zero)


@sizes
@pytest.mark.parametrize("source", SOURCES)
def test_the_histogram_observer_errs_no_more_than_torchs(size, source):
    """S3"""
    batches = [SOURCES[source](size) for _ in range(6)]
    x = torch.cat(batches)

    def error(scale, zero):
        return float(
            (torch.fake_quantize_per_tensor_affine(x, scale, zero, -128, 127) - x).square().sum()
        )

    ours, theirs = choose("int8-static", batches), choose_in_torch(ao.HistogramObserver, batches)
    assert error(*ours) <= 1.02 * error(*theirs)
    assert ours[0] == pytest.approx(theirs[0], rel=0.25)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("end", [0.7, 0.95, 1, 1.9, 6, -1, -7.7])
@pytest.mark.parametrize("spread", [0, 1])
def test_the_histogram_observer_keeps_the_end_at_which_values_saturate(spread, end, symmetric):
    """S3"""
    x = (1.5 + spread * torch.randn(2000)).clamp(0, 1) * end
    scale, zero = choose({"activation": {"symmetric": symmetric}}, [x])
    rounded = torch.fake_quantize_per_tensor_affine(
        torch.tensor(float(end)), scale, zero, -128, 127
    )
    assert float(rounded) == pytest.approx(end, rel=1e-6)


@sizes
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("percentile", [99, 99.99])
def test_the_percentile_observer(size, source, percentile):
    """S3"""
    batches = [SOURCES[source](size) for _ in range(6)]
    ranked = torch.cat(batches).sort().values
    skipped = int(len(ranked) * (1 - percentile / 100))
    width = float(ranked[-1 - skipped].clamp(min=0) - ranked[skipped].clamp(max=0))
    scale, _ = choose({"activation": {"observer": "percentile", "percentile": percentile}}, batches)
    assert scale * 255 == pytest.approx(width, rel=0.02)


def test_an_observer_can_clip_a_weight():
    """C1"""
    linear, x = nn.Linear(2000, 3, bias=False), torch.eye(2000)
    linear.weight[:, 0] = 1
    weight = {"type": "i4", "granularity": "channel", "observer": "percentile", "percentile": 99.9}
    rounded = qopt.compile(linear, (x,), qopt.Config({"activation": None, "weight": weight}))(x)
    assert_close_db(linear(x)[1:], rounded[1:], 20)


@pytest.fixture
def model():
    return Net(
        lambda m, x: m.head(m.second(m.act(m.norm(m.first(x)))).flatten(1)),
        first=nn.Conv2d(4, 8, 3),
        norm=trained(nn.BatchNorm2d(8)),
        act=nn.ReLU(),
        second=nn.Conv2d(8, 4, 3),
        head=nn.Linear(16, 9),
    )


@pytest.fixture
def batches():
    return [draw(SHAPE) for _ in range(8)]


@pytest.mark.parametrize("recipe", ["int8-static", "int4-dynamic", "fp16-dynamic", "fp32"])
def test_a_prepared_model_computes_what_its_source_does(model, batches, recipe):
    """S1"""
    prepared = qopt.prepare(model, batches[0], recipe)
    assert ("quantize" in str(prepared)) == (recipe != "fp32")
    assert_close_db(model(*batches[1]), prepared(*batches[1]), FLOAT_DB)


def test_stages_give_what_compile_does(model, batches):
    prepared = qopt.prepare(model, batches[0])
    for batch in batches:
        prepared(*batch)
    expected = qopt.compile(model, batches[0], calibration=batches)(*batches[0])
    for _ in range(2):
        assert torch.equal(qopt.convert(prepared)(*batches[0]), expected)


def test_shards_merge_and_serve_another_batch_size(model, batches, tmp_path):
    """S3"""
    whole = qopt.prepare(model, batches[0], calibration=batches).statistics
    first = qopt.prepare(model, batches[0], calibration=batches[:3]).statistics
    qopt.prepare(model, batches[0], calibration=batches[3:]).statistics.save(tmp_path / "rest")
    first.merge(qopt.Statistics.load(tmp_path / "rest")).save(tmp_path / "merged")
    whole.save(tmp_path / "whole")
    assert (tmp_path / "merged").read_text() == (tmp_path / "whole").read_text()
    assert (first.batches, whole.batches) == (3, 8)

    (x,) = batches[0]
    single = qopt.convert(qopt.prepare(model, (x[:1],)), statistics=[first, tmp_path / "rest"])
    assert torch.equal(single(x[:1]), qopt.compile(model, (x,), calibration=batches)(x)[:1])


def test_statistics_serve_other_qconfigs(model, batches):
    statistics = qopt.prepare(model, batches[0], calibration=batches).statistics
    config = qopt.Config({"activation": {"type": "u8", "observer": "percentile"}})
    config.set_module_name("first", None)
    reused = qopt.convert(qopt.prepare(model, batches[0], config), statistics=statistics)
    assert torch.equal(
        reused(*batches[0]), qopt.compile(model, batches[0], config, batches)(*batches[0])
    )

    averaging = qopt.prepare(
        model, batches[0], qopt.Config({"activation": {"observer": "moving_average"}})
    )
    with pytest.raises(qopt.Error, match="statistics of 'input0' lack this moving average"):
        qopt.convert(averaging, statistics=statistics)


def test_what_convert_refuses(model, batches):
    """S4"""
    prepared = qopt.prepare(model, batches[0])
    with pytest.raises(qopt.Error, match="observers have seen no data"):
        qopt.convert(prepared)
    with pytest.raises(qopt.Error, match=r"expected the result of qopt\.prepare"):
        qopt.convert(model)

    model.head.bias.add_(1)
    other = qopt.prepare(model, batches[0], calibration=batches).statistics
    with pytest.raises(qopt.Error, match="statistics are of another model"):
        qopt.convert(prepared, statistics=other)
    with pytest.raises(qopt.Error, match="statistics are of another model"):
        prepared.calibrate(batches).statistics.merge(other)


@pytest.mark.parametrize("bad", [torch.nan, -torch.inf])
def test_one_bad_value_among_many_is_found_and_loses_nothing(bad, tmp_path):
    """S4"""
    (x,), config = draw((300_000,)), qopt.Config({"activation": {"type": "u8"}})
    prepared = qopt.prepare(function(lambda x: x * 2), (x,), config, [x, x])
    with pytest.raises(qopt.Error, match="batch 2: 'input0' holds NaN or infinity"):
        prepared(x.index_fill(0, torch.tensor(123_457), bad))
    prepared.statistics.save(tmp_path / "statistics")
    assert_close_db(x * 2, qopt.convert(prepared, statistics=tmp_path / "statistics")(x), 40)


@pytest.mark.unsanitized  # It measures memory.
def test_calibration_keeps_no_batch(model):
    """S3"""
    prepared = qopt.prepare(function(lambda x: x * 2), draw((250_000,)))

    def peak_after(count):
        prepared.calibrate(draw((250_000,)) for _ in range(count))
        with open("/proc/self/statm") as status:  # noqa: PTH123
            return int(status.read().split()[1]) * resource.getpagesize()

    # Each batch is a megabyte.
    assert -peak_after(10) + peak_after(300) < 20_000_000


@pytest.mark.parametrize(
    "names", [["first"], ["norm"], ["act"], ["second"], ["head"], ["first", "second", "head"]]
)
def test_convert_returns_ops_to_float_without_calibrating(model, batches, names):
    """C9"""
    config = qopt.Config("int8-static").set_object_type(nn.Linear, "int8-static")
    prepared = qopt.prepare(model, batches[0], config, batches)
    for name in names:
        config.set_module_name(name, None)
    fast = qopt.convert(prepared, config)

    # A fused group stays one.
    spared = ["first" if name in ("norm", "act") else name for name in names]
    direct = qopt.Config("int8-static")
    for name in spared:
        direct.set_module_name(name, None)
    expected = qopt.compile(model, batches[0], direct, batches)
    assert {column(fast, "precision")[name] for name in spared} == {"fp32"}
    assert column(fast, "precision") == column(expected, "precision")
    assert torch.equal(fast(*batches[0]), expected(*batches[0]))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"global": "int8-dynamic", "module_name": {"head": None}}, "'global' must be as it was"),
        ({"global": "int8-static"}, "lacks the rule 'module_name: head'"),
        (
            {"global": "int8-static", "module_name": {"head": "fp16-dynamic"}},
            "differs from the one",
        ),
        (
            {"global": "int8-static", "module_name": {"head": None, "act": "int8-static"}},
            "only say 'none'",
        ),
        ({"global": "int8-static", "module_name": {"head": None, "frist": None}}, "mean 'first'"),
    ],
)
def test_convert_takes_no_other_changes(model, batches, config, message):
    """C9"""
    original = qopt.Config("int8-static").set_module_name("head", "int8-dynamic")
    with pytest.raises(qopt.Error, match=message):
        qopt.convert(qopt.prepare(model, batches[0], original, batches), config)


def write_statistics(path, channel, count=1):
    value = {"min": -0.0, "max": 1, "bins": [], "counts": [], "average": [0.5, -0.0, 1]}
    value |= {"channels": [channel], "channel_count": count}
    head = {"format": "qopt-statistics", "version": 1, "model": "0", "batches": 1}
    path.write_text(json.dumps(head | {"values": {"x": value}}))
    return path


@pytest.mark.parametrize(
    ("channel", "count"), [([-0.0] * 4, 1), ([0, 1, -1e308, 1e308], 1), ([0, 1, 1, 1], 2**63)]
)
def test_merged_statistics_at_the_ends_of_their_types_read_back_the_same(channel, count, tmp_path):
    shard = write_statistics(tmp_path / "shard", channel, count)
    qopt.Statistics.load(shard, shard).save(tmp_path / "first")
    qopt.Statistics.load(tmp_path / "first").save(tmp_path / "second")
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


def test_a_channel_beyond_float32_is_refused(tmp_path):
    with pytest.raises(qopt.Error, match="expected a min, a max"):
        qopt.Statistics.load(write_statistics(tmp_path / "statistics", [0, 1e39, 1, 1]))


REWIRED = {
    "an attribute": lambda m, x: m.last(nn.functional.leaky_relu(m.first(x), 9.0) - x),
    "the operands' order": lambda m, x: m.last(x - nn.functional.leaky_relu(m.first(x))),
    "what an op reads": lambda m, x: m.last(nn.functional.leaky_relu(y := m.first(x)) - y),
}


@pytest.mark.parametrize("change", REWIRED)
def test_statistics_serve_other_sizes_but_not_other_wiring(change, tmp_path):
    """S4"""
    layers, batch = {"first": nn.Linear(8, 8), "last": nn.Linear(8, 8)}, draw((16, 8))
    model = Net(lambda m, x: m.last(nn.functional.leaky_relu(m.first(x)) - x), **layers)
    qopt.prepare(model, batch, calibration=[batch]).statistics.save(file := tmp_path / "seen")
    fast = qopt.convert(qopt.prepare(model, (row := batch[0][:1],)), statistics=file)
    assert_close_db(model(row), fast(row), 30)
    with pytest.raises(qopt.Error, match="same weights but other wiring or attributes"):
        qopt.convert(qopt.prepare(Net(REWIRED[change], **layers), batch), statistics=file)


def test_an_observers_eps_is_its_least_scale():
    factory, batches = ao.MinMaxObserver.with_args(eps=2**-6), [torch.rand(100) - 0.3]
    qconfig = ao.QConfig(factory, ao.default_weight_observer)
    assert choose(qconfig, batches) == choose_in_torch(factory, batches)
    assert choose(qconfig, batches)[0] == 2**-6


@pytest.mark.parametrize("axis", [0, 1])
def test_a_weight_is_scaled_along_its_observers_axis(axis):
    settings = {"quant_min": -7, "quant_max": 7, "dtype": torch.qint8, "ch_axis": axis}
    factory = ao.PerChannelMinMaxObserver.with_args(qscheme=torch.per_channel_symmetric, **settings)
    model, x = nn.Linear(6, 6, bias=False), torch.eye(6)
    model.weight *= torch.logspace(0, 1, 6)
    qconfig = ao.QConfig(ao.PlaceholderObserver.with_args(dtype=torch.float32), factory)
    fast = qopt.compile(model, (x,), qopt.Config(qconfig), refine=False)
    scales, zeros = model.weight.abs().amax(1 - axis) / 7, torch.zeros(6, dtype=torch.int32)
    expected = torch.fake_quantize_per_channel_affine(model.weight, scales, zeros, axis, -7, 7)
    torch.testing.assert_close(fast(x).T, expected)


def test_an_observer_with_a_formula_of_its_own_is_refused():
    class Halving(ao.MinMaxObserver):
        def calculate_qparams(self):
            scale, zero = super().calculate_qparams()
            return scale / 2, zero

    with pytest.raises(qopt.Error, match="Halving computes its parameters in a way of its own"):
        qopt.Config(ao.QConfig(Halving, ao.default_weight_observer))
