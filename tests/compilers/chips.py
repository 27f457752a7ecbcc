"""chips.py MESA STATISTICS FILE.spv…: compiles kernels with Mesa's drivers on pretend chips, and fails if one spills.

MESA is the folder that Mesa's packages were unpacked into, and STATISTICS the example program of tests/stand-in.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Chip:
    driver: str
    shim: str
    settings: dict[str, str]
    registers: str  # the statistic's name
    register_bits: int = 32


CHIPS = {
    "ampere": Chip("nouveau", "nouveau", {"NOUVEAU_CHIPSET": "172"}, "Number of GPRs"),
    "navi31": Chip("radeon", "amdgpu", {"AMDGPU_GPU_ID": "navi31"}, "VGPRs"),
    "m1": Chip("asahi", "asahi", {}, "GPRs", register_bits=16),
}
SPILLS = {"Spills to memory", "SLM size", "Spilled VGPRs", "Spilled SGPRs", "Scratch size", "Spills", "Scratch"}


def statistics(chip, mesa, program, paths):
    """For each file, the driver's statistics by name."""
    libraries = f"{mesa}/usr/lib/x86_64-linux-gnu"
    shim = f"{libraries}/lib{chip.shim}_noop_drm_shim.so"
    command = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries, "--preload", shim, program, *paths]
    driver = f"{mesa}/usr/share/vulkan/icd.d/{chip.driver}_icd.json"
    settings = {"VK_DRIVER_FILES": driver, "MESA_SHADER_CACHE_DISABLE": "true", "VK_LOADER_LAYERS_DISABLE": "~all~"}
    run = subprocess.run(command, env=os.environ | settings | chip.settings, stdout=subprocess.PIPE, check=True)
    found = defaultdict(dict)
    for line in run.stdout.decode().splitlines():
        path, name, value = line.split("\t")
        found[path][name] = int(value)
    return found


def multiply_adds_per_load(path):
    """In navi31's instructions for a tiled product. Its loop starts with the block of the first barrier."""
    listing = Path(path).with_suffix(".listing").read_text()
    multiply_adds = list(re.finditer(r"v_(dual_)?fmac?_f32", listing))
    start = listing.rindex("\nBB", 0, listing.index("s_barrier"))
    loop = listing[start : listing.index("branch", multiply_adds[-1].end())]
    return len(multiply_adds) // len(re.findall(r"\sbuffer_load", loop))


def row_of(path):
    """A kernel's name and, for the tiled products, the floats in a row of its tile."""
    name = Path(path).stem
    kernel = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.split("-")[0]).lower()
    tile = re.search(r"across-(\d+)-down-\d+-wide-(\d+)", name)
    return f"`{kernel}`" + (f", {4 * int(tile[1]) * int(tile[2])} broad" if tile else "")


def main(mesa, program, *paths):
    rows = defaultdict(list)
    for path in paths:
        rows[row_of(path)].append(path)
    registers = {}
    intensity = {}
    spills = []
    for name, chip in CHIPS.items():
        found = statistics(chip, mesa, program, paths)
        for path in paths:
            registers[name, path] = -(-found[path][chip.registers] * chip.register_bits // 32)
            counts = [value for key, value in found[path].items() if key in SPILLS]
            if not counts or any(counts):
                spills.append(f"{path} spills on {name}: {found[path]}")
            if name == "navi31" and "broad" in row_of(path):
                intensity[path] = multiply_adds_per_load(path)

    print(f"\n| Kernel | Variants | {' | '.join(CHIPS)} | Multiply-adds per load |\n|---|---|---|---|---|---|")
    for row, variants in rows.items():
        most = [str(max(registers[name, path] for path in variants)) for name in CHIPS]
        least = min(intensity.get(path, "") for path in variants)
        print(f"| {row} | {len(variants)} | {' | '.join(most)} | {least} |")
    print("", *spills or ["No variant spills."], sep="\n")
    return bool(spills)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
