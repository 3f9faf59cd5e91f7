/* Gives libFuzzer the coverage of code compiled with -fsanitize-coverage=trace-pc, the only kind that GCC has.
 * libFuzzer dropped that hook, so the sanitized build links with --wrap to reach this one. */
#include <stdint.h>

enum { EDGES = 1 << 16 };

void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *stop);
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *stop);

static uint8_t hits[EDGES];
static uintptr_t places[2 * EDGES]; /* libFuzzer wants an address and flags for each counter, and takes zeros. */
static uintptr_t previous;

__attribute__((constructor)) static void register_counters(void) {
    __sanitizer_cov_8bit_counters_init(hits, hits + EDGES);
    __sanitizer_cov_pcs_init(places, places + 2 * EDGES);
}

void __wrap___sanitizer_cov_trace_pc(void) {
    uintptr_t block = (uint64_t)(uintptr_t)__builtin_return_address(0) * 0x9E3779B97F4A7C15u >> 48;
    hits[block ^ previous]++;
    previous = block >> 1;
}

/* GCC also reports comparisons of floats, which libFuzzer has no use for. */
void __sanitizer_cov_trace_cmpf(float left, float right) {}
void __sanitizer_cov_trace_cmpd(double left, double right) {}
