"""The transpiler's ``init`` and ``layout`` stages named "qmlcp".

Qiskit imports every registered plugin for every transpilation, so the passes load only on use.
"""

from qiskit.transpiler import PassManager, PassManagerConfig, Target
from qiskit.transpiler.preset_passmanagers import common
from qiskit.transpiler.preset_passmanagers.plugin import (
    PassManagerStagePlugin,
    PassManagerStagePluginManager,
)


class MeasurementStage(PassManagerStagePlugin):
    """``init_method="qmlcp"``: append the measurement, then run the usual stage."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        from qmlcp.hardware.passes import AppendMeasurement

        # Levels 2 and 3 would relabel the design's SWAPs away, for the router to guess again.
        level = min(optimization_level or 0, 1)
        plugins = PassManagerStagePluginManager()
        usual = plugins.get_passmanager_stage("init", "default", pass_manager_config, level)
        return PassManager(AppendMeasurement()) + (usual or PassManager())


class LineStage(PassManagerStagePlugin):
    """``layout_method="qmlcp"``: lay the qubits along a line, unless there is an initial layout."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        from qmlcp.hardware.passes import LineLayout

        config = pass_manager_config
        if config.initial_layout is not None:
            plugins = PassManagerStagePluginManager()
            return plugins.get_passmanager_stage("layout", "default", config, optimization_level)
        target = config.target or Target.from_configuration(["cx"], None, config.coupling_map)
        return PassManager(LineLayout(target)) + common.generate_embed_passmanager(target)
