"""A fixed set of random models. `random_checks.py` runs any others."""

import pytest

from harness import needs_arm
from random_checks import find_failure, shrink
from random_models import Case, Input, Step, generate
from random_regressions import ONCE_FAILED

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("seed", range(35))
def test_each_stage_agrees_with_the_one_before(seed):
    assert find_failure(generate(seed)) is None


@needs_arm
@pytest.mark.parametrize("seed", range(35, 50))
def test_on_arm_too(seed, arms):
    assert find_failure(generate(seed), arms) is None


@pytest.mark.parametrize("case", ONCE_FAILED)
def test_models_that_once_failed(case):
    assert find_failure(case) is None


@pytest.mark.usefixtures("gelu_for_silu")
def test_a_planted_fault_is_found_and_cut_down():
    steps = [Step("m(a)", (0,), "nn.Linear(8, 8)"), Step("F.silu(a)", (1,)), Step("a + b", (2, 0))]
    case = Case([Input((2, 8))], steps, [3], {"global": "int8-static"}, {"per_op": True})
    kind, error = find_failure(case)
    assert "It begins at aten.silu.default" in str(error)
    small = shrink(case, kind)
    assert (small.steps, small.options) == ([Step("F.silu(a)", (0,))], {})
