/* Sums of quota points in unsigned 128-bit fixed point, at 10^24 units to the point. */
#ifndef QUOTAD_FIXED128_H
#define QUOTAD_FIXED128_H

#include <stdint.h>

#define FIXED_PLACES 24
#define FIXED_POINT ((fixed128)1000000000000ULL * 1000000000000ULL)
#define FIXED_RECIPROCAL 11150372599265311570ULL /* 2^143 / 10^24, rounded down */

typedef unsigned __int128 fixed128;

static inline fixed128 fixed_from_halves(uint64_t high, uint64_t low) { return (fixed128)high << 64 | low; }

/* Adds rate * count to *sum. Returns nonzero on overflow. */
static inline int fixed_add_product(fixed128 *sum, fixed128 rate, uint64_t count) {
    fixed128 product;
    return __builtin_mul_overflow(rate, count, &product) | __builtin_add_overflow(*sum, product, sum);
}

/* Multiplies *sum by digits / scale, both under 2^60, rounding down or up. Returns nonzero on overflow. */
static inline int fixed_scale(fixed128 *sum, uint64_t digits, uint64_t scale, int up) {
    fixed128 whole = *sum / scale, rest = (*sum - whole * scale) * digits;
    *sum = rest ? (rest + (up ? scale - 1 : 0)) / scale : 0;
    return fixed_add_product(sum, whole, digits);
}

/* Whole points, half up, and at least 1 for a sum above zero. No sum reaches 2^49 points. */
static inline int64_t fixed_points(fixed128 sum) {
    /* Division is slow. This estimate is short by under 0.0001 of a point, so adding 1 or 0 completes the rounding. */
    uint64_t whole = (uint64_t)((sum >> 64) * FIXED_RECIPROCAL >> 79);
    int64_t points = (int64_t)whole + (sum - whole * FIXED_POINT >= FIXED_POINT / 2);
    return points ? points : sum != 0;
}

/* Whether four such rates times four 32-bit counts always fit. It allows over 19,000 points a token. */
static inline int fixed_is_small(fixed128 rate) { return rate >> 94 == 0; }

#endif
