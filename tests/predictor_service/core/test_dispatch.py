import inspect
import math

import pytest

from predictor_service.core.dispatch import modules_of
from predictor_service.core.instrument import Instrument
from predictor_service.core.models.contract import ModelModule
from predictor_service.core.models.registry import MODELS
from predictor_service.core.restyling import Restyler
from predictor_service.core.rules import rules_of
from predictor_service.core.styles.contract import StyleModule
from predictor_service.core.styles.registry import STYLES
from tests.predictor_service.markets import bars, rising
from ticktree.settings import Settings

SETTINGS = Settings(style="aggressive", threshold_bps=0.1)


@pytest.mark.parametrize(("modules", "contract"), [(MODELS, ModelModule), (STYLES, StyleModule)])
def test_each_module_has_all_that_its_contract_names(modules, contract):
    for module in modules.values():
        assert contract.__annotations__.keys() <= vars(module).keys()
        for name, wanted in inspect.getmembers(contract, inspect.isfunction):
            if not name.startswith("_"):
                parameters = inspect.signature(getattr(module, name)).parameters
                assert len(parameters) == len(inspect.signature(wanted).parameters) - 1


def test_a_choice_with_no_module_stops_the_import():
    with pytest.raises(ModuleNotFoundError, match=r"styles\.trend_following"):
        modules_of("predictor_service.core.styles", ["trend-following"])


@pytest.mark.parametrize(("name", "modules"), [("model", MODELS), ("style", STYLES)])
def test_an_unknown_number_runs_as_nothing_else(name, modules):
    instrument = Instrument(SETTINGS)
    instrument.rules[name] = len(modules)
    with pytest.raises(ValueError, match="No model or style"):
        instrument.observe(bars(rising(3)))


def test_nor_does_it_in_a_backtest():
    instrument = Instrument(SETTINGS)
    restyler = Restyler(instrument, [SETTINGS])
    restyler._variants["style"] = len(STYLES)
    with pytest.raises(ValueError, match="No model or style"):
        restyler.follow(instrument.observe(bars(rising(3))))


def test_settings_that_are_numbers_reach_the_kernels_by_name():
    (rule,) = rules_of(SETTINGS.with_options(alpha=0.5, max_nodes=7, learning=False))
    assert (rule["alpha"], rule["max_nodes"], rule["learning"]) == (0.5, 7, False)
    assert rule["threshold"] == 0.1
    assert math.isnan(rule["threshold_down"])
