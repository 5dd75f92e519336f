"""Configs: how they resolve beside `torch.ao`, how they are read, and what is refused."""

import copy
import itertools
import json
import operator
import random
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization as ao
from torch.ao.quantization.fx.qconfig_mapping_utils import (
    _generate_node_name_to_qconfig,
    _get_flattened_qconfig_dict,
)
from torch.ao.quantization.fx.tracer import QuantizationTracer

import qopt
from harness import ROOT, Net, assert_close_db, column, draw, trained

SHAPE = (2, 4, 6, 4)


class Tree(nn.Module):
    """Calls its children and some functions, a few of them more than once."""

    def __init__(self, rng, depth):
        super().__init__()
        makers = [lambda: nn.Linear(4, 4), lambda: nn.Conv2d(4, 4, 1), nn.ReLU, nn.Tanh]
        if depth > 0:
            makers += [
                lambda: rng.choice([Tree, Branch])(rng, depth - 1),
                lambda: nn.Sequential(nn.Linear(4, 4), Branch(rng, depth - 1)),
            ] * 2
        names = rng.sample(["a", "ab", "b1", "b12", "fc"], rng.randint(1, 3))
        for name in names:
            self.add_module(name, rng.choice(makers)())
        self.steps = names + rng.choices([*names, *FUNCTIONS], k=rng.randint(1, 3))
        rng.shuffle(self.steps)

    def forward(self, x):
        for step in self.steps:
            if isinstance(step, str):
                x = getattr(self, step)(x)
            else:
                x = step(x) if step in (F.relu, torch.sigmoid) else step(x, x)
        return x


class Branch(Tree):
    pass


FUNCTIONS = [torch.add, operator.mul, F.relu, torch.sigmoid]
TYPES = [nn.Linear, nn.Conv2d, nn.ReLU, nn.Tanh, nn.LSTM, Tree, Branch, F.linear, *FUNCTIONS]
REGEXES = [r"a", r"a$", r"b\d$", r".*\.fc", r"(?:ab|fc)\.", r"\w+\.\d", r"[^a].*?1", r"(?!a)."]


def numbered(number):
    """A qconfig that can be told from all others by its range."""
    observer = ao.MinMaxObserver.with_args(quant_min=0, quant_max=number)
    return ao.QConfig(observer, ao.default_weight_observer)


def make_mapping(rng, calls):
    """`calls` has the module path and the order key of each op."""
    numbers = iter(range(10, 255))

    def pick():
        return numbered(next(numbers)) if rng.random() < 0.8 else None

    def some(choices):
        return rng.sample(choices, rng.randint(0, min(3, len(choices))))

    paths = [path for path, _ in calls]
    names = {".".join(path.split(".")[:end]) for path in paths if path for end in range(1, 9)}
    mapping = ao.QConfigMapping().set_global(pick())
    for kind in some(TYPES):
        mapping.set_object_type(kind, pick())
    for regex in some([r for r in REGEXES if any(re.match(r, path) for path in paths)]):
        mapping.set_module_name_regex(regex, pick())
    for name in some(sorted(names)):
        mapping.set_module_name(name, pick())
    for _, key in some(calls):
        mapping.set_module_name_object_type_order(*key, pick())
    return mapping


@pytest.mark.parametrize("seed", range(60))
def test_resolves_as_torch_does(seed):
    """C2, C3, C4, C5, C6, on ten mappings for each tree."""
    rng = random.Random(seed)
    model = Tree(rng, 2).eval()
    tracer = QuantizationTracer([], [])
    graph, modules = tracer.trace(model), dict(model.named_modules())
    nodes = [node for node in graph.nodes if node.op.startswith("call")]
    calls = []
    for node in nodes:
        path = tracer.node_name_to_scope[node.name][0]
        is_module = node.op == "call_module"
        key = (path.rpartition(".")[0], type(modules[path])) if is_module else (path, node.target)
        calls.append((path, (*key, sum(other[:2] == key for _, other in calls))))

    program = torch.export.export(model, draw(SHAPE))
    for _ in range(10):
        mapping = make_mapping(rng, calls)
        theirs = _generate_node_name_to_qconfig(
            model, modules, graph, mapping, tracer.node_name_to_scope
        )
        expected = [q and q.activation().quant_max for q in (theirs[node.name] for node in nodes)]
        rows = qopt.Config.from_torch(mapping).resolve(program)
        qconfigs = [row["qconfig"] for row in rows]
        assert [None if q == "none" else q["activation"]["range"][1] for q in qconfigs] == expected


@pytest.fixture
def model():
    block = Net(
        lambda m, x: m.act(m.norm(m.conv(x))) + x,
        conv=nn.Conv2d(4, 4, 3, padding=1),
        norm=trained(nn.BatchNorm2d(4)),
        act=nn.ReLU(),
    )
    return Net(
        lambda m, x: m.größe(m.block(x)).sigmoid().reshape(2, -1),
        block=block,
        größe=nn.Linear(4, 4),
    )


def compile_with(model, recipe, **options):
    batches = [draw(SHAPE) for _ in range(16)]
    fast = qopt.compile(model, batches[0], recipe, batches, **options)
    assert_close_db(model(*batches[0]), fast(*batches[0]), 30)
    return fast


@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda b=b: ao.get_default_qconfig_mapping(b)
            for b in ("x86", "fbgemm", "qnnpack", "onednn")
        ),
        ao.get_default_qat_qconfig_mapping,
        ao.qconfig_mapping._get_symmetric_qnnpack_qconfig_mapping,
        lambda: ao.default_qconfig,
    ],
)
def test_torchs_default_mappings(model, make):
    fast = compile_with(model, make())
    assert set(column(fast, "precision").values()) == {"int8-static"}
    assert set(column(fast, "delegate").values()) == {0}


@pytest.mark.parametrize(
    ("qconfig", "precision"),
    [
        (ao.default_dynamic_qconfig, "int8-dynamic"),
        (ao.per_channel_dynamic_qconfig, "int8-dynamic"),
        (ao.float16_dynamic_qconfig, "fp16-dynamic"),
    ],
)
def test_torchs_dynamic_qconfigs(model, qconfig, precision):
    fast = compile_with(model, ao.QConfigMapping().set_object_type(nn.Linear, qconfig))
    assert [p for p in column(fast, "precision").values() if p != "fp32"] == [precision]


def test_one_form_of_a_function_overrides_the_default_mappings_others(model):
    mapping = ao.get_default_qconfig_mapping().set_object_type(torch.sigmoid, None)
    assert column(compile_with(model, mapping), "reason")["sigmoid"].endswith("keeps it in float")


def test_the_report_names_the_deciding_rule(model):
    """C2, C10"""
    config = (
        qopt.Config("int8-static")
        .set_object_type("sigmoid", None)
        .set_module_name_regex(r"gr\w+e$", "int8-dynamic")
        .set_module_name("block", "int8-static")
        .set_module_name_object_type_order("block", operator.add, 0, None)
    )
    assert column(compile_with(model, config), "rule") == {
        "block.conv": "module_name: block",
        "block.act": "module_name: block",
        "block.add": "module_name_object_type_order: (block, torch.add, 0)",
        "größe": r"module_name_regex: gr\w+e$",
        "sigmoid": "object_type: sigmoid",
        "reshape": "global",
    }


def test_flattens_as_torch_does():
    """C10"""
    mapping = ao.QConfigMapping().set_global(numbered(10)).set_module_name("fc", numbered(11))
    mapping.set_module_name_regex("f.*", None).set_object_type(nn.Linear, numbered(12))
    theirs = _get_flattened_qconfig_dict(mapping)
    ours = qopt.Config.from_torch(mapping).flatten()
    assert list(ours) == ["", "torch.nn.modules.linear.Linear", "fc"]
    assert [q["activation"]["range"][1] for q in ours.values()] == [
        q.activation().quant_max for q in theirs.values()
    ]


def test_a_parameter_read_on_its_own_takes_its_owners_rules():
    """C6"""
    model = Net(
        lambda m, x: (F.linear(x, m.spare.weight), x @ m.spare.weight.t(), m.tied(x)),
        spare=nn.Linear(4, 4),
        tied=nn.Linear(4, 4),
    )
    model.tied.weight = model.spare.weight
    fast = compile_with(model, qopt.Config("int8-static").set_module_name("spare", "fp16-dynamic"))
    assert list(column(fast, "precision").values()) == [
        "fp16-dynamic",
        "fp16-dynamic",
        "int8-static",
    ]


def test_fused_ops_follow_the_first(model):
    """C7"""
    fast = compile_with(
        model, qopt.Config("int8-static").set_object_type(nn.Conv2d, "int8-dynamic")
    )
    precisions = column(fast, "precision")
    assert "block.norm" not in precisions
    assert precisions["block.conv"] == precisions["block.act"] == "int8-dynamic"


def test_type_rules_that_split_a_fusion_are_an_error(model):
    """C7"""
    config = qopt.Config().set_object_type(nn.Conv2d, "int8-static").set_object_type("ReLU", None)
    with pytest.raises(qopt.Error, match=r"'block.conv', 'block.norm', 'block.act' .* type 'ReLU'"):
        compile_with(model, config)


def test_name_rules_that_differ_keep_ops_apart(model):
    """C7"""
    fast = compile_with(model, qopt.Config("int8-static").set_module_name("block.norm", None))
    assert column(fast, "precision")["block.conv"] == "int8-static"
    assert "not fused with 'block.conv'" in column(fast, "reason")["block.norm"]


def test_a_rule_for_an_op_that_cannot_follow_it(model):
    """B6"""
    fast = compile_with(model, qopt.Config().set_module_name("block", "int8-dynamic"))
    assert column(fast, "reason")["block.add"] == "backend xnnpack has no add with int8-dynamic"
    config = qopt.Config().set_module_name_object_type_order("block", "add", 0, "int8-dynamic")
    with pytest.raises(
        qopt.Error, match=r"cannot be followed for 'block.add': backend xnnpack has"
    ):
        compile_with(model, config)


CLEAN = """\
global: int8-static
qconfigs:
  coarse:
    activation: {type: u8, symmetric: false, observer: min_max}
object_type:
  Conv2d: coarse
module_name_regex:
  'gr\\w+e': int8-dynamic
module_name:
  größe: fp16-dynamic
module_name_object_type_order:
  - [block, add, 0, none]
"""
AS_JSON = {
    "global": "int8-static",
    "object_type": [["Conv2d", {"activation": {"type": "u8", "observer": "min_max"}}]],
    "module_name_regex": {r"gr\w+e": "int8-dynamic"},
    "module_name": {"größe": "fp16-dynamic"},
    "module_name_object_type_order": [["block", "add", 0, None]],
}
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "comments": ("# Mine.\n---\n" + CLEAN.replace("\n", "  # why\n\n")).encode(),
    "no-last-newline": CLEAN.rstrip().encode(),
    "case": re.sub(r"int8-\w+|u8|false|min_max|none", lambda m: m[0].upper(), CLEAN).encode(),
    "anchor": CLEAN.replace("coarse:", "coarse: &c").replace(": coarse", ": *c").encode(),
    "json": json.dumps(AS_JSON, separators=(",", ":")).encode(),
    "json-tabs": json.dumps(AS_JSON, indent="\t", ensure_ascii=False).encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "my config.yml").write_bytes(SAVED[form])
    expected = repr(qopt.Config.load(tmp_path / "clean.yaml"))
    assert "größe" in expected
    assert repr(qopt.Config.load(tmp_path / "my config.yml")) == expected


def test_a_config_survives_saving_and_copying(model, tmp_path):
    config = qopt.Config.from_torch(ao.get_default_qconfig_mapping()).set_object_type(Branch, None)
    config.set_module_name_regex("😀|b", "int4-dynamic").save(tmp_path / "saved.json")
    escaped = json.dumps(json.loads((tmp_path / "saved.json").read_text()))
    (tmp_path / "escaped.json").write_text(escaped)
    for other in (*map(qopt.Config.load, tmp_path.iterdir()), copy.deepcopy(config)):
        assert repr(other) == repr(config)
        assert other.resolve(model, draw(SHAPE)) == config.resolve(model, draw(SHAPE))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "module_names: {}",
            "2:1: unknown key 'module_names'; expected 'global', .* mean 'module_name'",
        ),
        ("module_name: {block: int8-dinamic}", "2:22: unknown qconfig .* mean 'int8-dynamic'"),
        ("module_name: {blok.conv: none}", "2:15: .* matches no op; did you mean 'block.conv'"),
        ("module_name: {'': none}", "2:15: .* matches no op"),
        ("module_name: fc", "2:14: expected a map of 'key: value' entries, but found 'fc'"),
        ("module_name: {block: }", "2:15: expected a qconfig, such as 'int8-dynamic'"),
        ("module_name_regex: {conv: none}", "2:21: .* matches no op; did you mean"),
        ("module_name_regex: {'a{1,99999999999999999999}': none}", "2:21: .* too big number"),
        ("module_name_regex: {'*conv': none}", r"2:21: .* write '\.\*' for any text"),
        ("module_name_regex: {'(a': none}", "2:21: .* unmatched parenthesis"),
        ('module_name_regex: {"b\\d": none}', "2:.* put a regex in single quotes"),
        ("object_type: {'a''''b': none}", "2:15: there is no type or function 'a''b'"),
        ("object_type: {'\x01a''''b': none}", "2:15: this text has a character that YAML forbids"),
        ("object_type: {Conv2D: none}", "2:15: there is no type .* mean 'Conv2d'"),
        ("object_type: {nn.Liner: none}", "2:15: there is no type .* mean 'Linear'"),
        (
            "module_name_object_type_order: [[block, add, 1, none]]",
            r"2:34: .* mean '\(block, add, 0\)'",
        ),
        ("module_name_object_type_order: [[block, add, x, none]]", "2:46: expected a whole number"),
        ("module_name_object_type_order: [[block, none]]", r"2:33: expected a list like \[layer1"),
        ("qconfigs: {q: {weight: {type: int8}}}", "2:31: unknown type 'int8'; .* mean 'i8'"),
        ("qconfigs: {q: {weight: {symetric: no}}}", "2:25: unknown key .* mean 'symmetric'"),
        ("qconfigs: {q: {weight: {symmetric: 3}}}", "2:36: .* expected 'true' or 'false'"),
        ("qconfigs: {q: {weight: {range: [0, 200]}}}", "2:36: .* from 2 to 127, but found '200'"),
        ("qconfigs: {q: {activation: {percentile: 99}}}", "2:41: .* needs 'observer: percentile'"),
        ("qconfigs: {q: {activation: {granularity: token}}}", "2:42: .* 'token' if it is dynamic"),
        ("global: none", "2:1: 'global' is given twice"),
        ("version: 2", "2:10: this has format version 2, and this qopt reads version 1"),
        ("types: " + "[" * 999, "2:.* nests more than 32 levels"),
        pytest.param("types: " + "[" * 10**7, " this nests more than 32 levels", id="brackets"),
        pytest.param(
            "a: &a {"
            + ",".join(map("k{}: 1".format, range(2000)))
            + "}\nb: ["
            + "{<<: *a}," * 2000
            + "]",
            "3:.* aliases up to here repeat more than 16 MiB",
            id="merges",
        ),
        ("types: [a", "this is not YAML or JSON"),
    ],
)
def test_mistakes_get_their_file_line_and_remedy(model, tmp_path, line, message):
    """C4, C8"""
    (tmp_path / "rules.yaml").write_text(f"global: int8-static\n{line}\n")
    with pytest.raises(qopt.Error, match=f"rules.yaml:.*{message}"):
        qopt.prepare(model, draw(SHAPE), tmp_path / "rules.yaml")


def test_quotes_in_single_quotes_are_read_as_written(model, tmp_path):
    inputs = draw(SHAPE)
    for size in range(1, 5):
        for text in map("".join, itertools.product("q'", repeat=size)):
            escaped = text.replace("'", "''")
            (tmp_path / "rules.yaml").write_text(f"global: '{escaped}'\n")
            with pytest.raises(qopt.Error, match=f"unknown qconfig '{text}';"):
                qopt.prepare(model, inputs, tmp_path / "rules.yaml")


def test_an_unused_type_is_fine_if_it_exists(model):
    """C8"""
    config = qopt.Config("int8-static").set_object_type(Branch, None)
    for name in ("LSTM", "torch.nn.GRU", "F.layer_norm", "addmm"):
        config.set_object_type(name, None)
    assert {row["rule"] for row in config.resolve(model, draw(SHAPE))} == {"global"}


def test_every_type_of_pytorch_is_known():
    text = (ROOT / "lib/Quantization/Config/TorchNames.inc").read_text()
    layers = {n for n, v in vars(nn).items() if isinstance(v, type) and issubclass(v, nn.Module)}
    functions = {
        name.rstrip("_")
        for scope in (F, torch.Tensor)
        for name in dir(scope)
        if name[0].islower() and callable(getattr(scope, name))
    }
    assert (layers | functions) - set(re.findall(r"\w+", text)) == set()


@pytest.mark.parametrize(
    "regex",
    [
        r"\Ab.*v\Z",
        r"(?i)BLOCK\.c",
        r"(?P<x>bl)o{,2}ck$",
        r"[]a-c]l",
        r"\D{5}$",
        r"g[\w]{4}",
        r"b{|g",
        r".*(?<=\.)conv",
        r"(?P<x>[a-z])l.*(?P=x)?t$",
        r"(?x) bl ock $",
        r"(?i)GRÖ",
    ],
)
def test_regexes_mean_what_they_do_in_python(model, regex):
    """C5"""
    rows = qopt.Config().set_module_name_regex(regex, "int8-static").resolve(model, draw(SHAPE))
    paths = ["block.conv", "block.norm", "block.act", "block", "größe", "", ""]
    assert [row["rule"] != "global" for row in rows] == [bool(re.match(regex, p)) for p in paths]


def test_a_regex_that_would_backtrack_for_years():
    model = nn.Sequential()
    model.add_module("a" * 80, nn.ReLU())
    with pytest.raises(qopt.Error, match="backtracks too much"):
        qopt.Config().set_module_name_regex("(a|aa)+(a*)*b", None).resolve(model, draw((1,)))
