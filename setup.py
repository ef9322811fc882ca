"""Builds every Cython module under src/, against the stable ABI where Python has one."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE_DIRECTORY = Path("src")
NATIVE_DIRECTORY = SOURCE_DIRECTORY / "spm" / "_native"
IS_CHECKED_BUILD = os.environ.get("SPM_CHECKED") == "1"  # bounds checks and sanitizers
# A free-threaded interpreter does not support the limited API.
USES_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

if sys.platform == "win32":
    compile_flags, link_flags = ["/O2"], []
elif IS_CHECKED_BUILD:
    link_flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    compile_flags = ["-O1", "-g1", "-fno-wrapv", "-Wno-sign-compare", *link_flags]
else:
    # At -O2 gcc does not vectorize byte loops.
    compile_flags, link_flags = ["-O3", "-g0", "-Wno-sign-compare"], []

# These modules are compiled once per instruction set; _native/dispatch.py selects one at run time.
VECTORIZED_MODULES = [
    "expression/graph_projection",
    "expression/projection",
    "ranking/box_tree",
    "ranking/chain_join",
    "ranking/graph_masks",
    "ranking/insertions",
    "ranking/path_scorer",
    "search/top_k_collector",
    "sequences/projection",
    "sequences/single_item_projection",
    "statistics/bmi",
]
AVX2_FLAGS = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512_FLAGS = [*AVX2_FLAGS, "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vpopcntdq"]
IS_X86 = sysconfig.get_platform().endswith("x86_64")  # not Windows, nor a universal macOS build
FLAGS_BY_SUFFIX = {"_avx2": AVX2_FLAGS, "_avx512": AVX512_FLAGS} if IS_X86 else {}


def create_extensions(paths, suffix="", flags=()):
    return cythonize(
        [
            Extension(
                ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts) + suffix,
                [path.as_posix()],
                include_dirs=[NATIVE_DIRECTORY.as_posix()],
                depends=[header.as_posix() for header in NATIVE_DIRECTORY.rglob("*.h")],
                define_macros=[("Py_LIMITED_API", "0x030E0000")] if USES_STABLE_ABI else [],
                py_limited_api=USES_STABLE_ABI,
                extra_compile_args=[*compile_flags, *flags],
                extra_link_args=link_flags,
            )
            for path in paths
        ],
        build_dir=("build/checked" if IS_CHECKED_BUILD else "build/cython") + suffix,
        include_path=[SOURCE_DIRECTORY.as_posix()],
        compiler_directives={
            "language_level": 3,
            "boundscheck": IS_CHECKED_BUILD,
            "initializedcheck": IS_CHECKED_BUILD,
            "show_performance_hints": not IS_CHECKED_BUILD,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    )


extensions = create_extensions(sorted(SOURCE_DIRECTORY.rglob("*.pyx")))
vectorized_paths = [NATIVE_DIRECTORY / f"{name}.pyx" for name in VECTORIZED_MODULES]
for suffix, flags in FLAGS_BY_SUFFIX.items():
    extensions += create_extensions(vectorized_paths, suffix, flags)

setup(
    ext_modules=extensions,
    options={
        "bdist_wheel": {"py_limited_api": "cp314"} if USES_STABLE_ABI else {},
        "build_ext": {"parallel": os.process_cpu_count()},
    },
)
