"""Detects which builds of the vectorized modules this CPU can run."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") \\
                        && HAS("avx512vpopcntdq"))
    """
    bint HAS_AVX2, HAS_AVX512


def list_supported_instruction_sets():
    """Their names, slowest first."""
    is_supported = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in is_supported if is_supported[name]]
