"""What the search must match: every mesh and ZeRO stage, compiled one by one."""

import json
import subprocess

from harness.programs import BIN, flags
from harness.savings import write_config


def list_meshes(devices):
    sizes = [size for size in range(1, devices + 1) if devices % size == 0]
    return [
        (devices // (sp * tp), sp, tp)
        for sp in sizes
        for tp in sizes
        if devices % (sp * tp) == 0
    ]


def speed_of(report):
    return report["prediction"]["tokens_per_second"]


def compile_by_hand(work, keys, devices, **options):
    """The reports of those that fit."""
    config, report = write_config(work, keys), work.path("report.json")
    for dp, sp, tp in list_meshes(devices):
        for zero in range(4 if dp * sp > 1 else 1):
            mesh = f"dp={dp},sp={sp},tp={tp}"
            words = flags(mesh=mesh, zero=zero, report=report, **options)
            result = subprocess.run([BIN / "spcc", config, *words], capture_output=True)
            assert result.returncode in (0, 2), result.stderr
            if result.returncode == 0:
                yield json.loads(report.read_text())
