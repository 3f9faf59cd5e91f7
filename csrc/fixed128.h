/* Sums of quota points in unsigned 128-bit fixed point, at 10^24 units to the point. */
#ifndef QUOTAD_FIXED128_H
#define QUOTAD_FIXED128_H

#include <stdint.h>

#define FIXED_PLACES 24
#define FIXED_FIVES 59604644775390625ULL /* 5^24 */

typedef unsigned __int128 fixed128;

static inline fixed128 fixed_from_halves(uint64_t high, uint64_t low) { return (fixed128)high << 64 | low; }

/* Adds rate * count to *sum. Returns nonzero on overflow. */
static inline int fixed_add_product(fixed128 *sum, fixed128 rate, uint64_t count) {
    fixed128 product;
    return __builtin_mul_overflow(rate, count, &product) | __builtin_add_overflow(*sum, product, sum);
}

/* Whole points, half up, and at least 1 for a sum above zero. No sum reaches 2^49 points. */
static inline int64_t fixed_points(fixed128 sum) {
    /* 10^24 is 2^24 * 5^24, and shifting first leaves a 64-bit divisor, which the processor can take. */
    int64_t points = (int64_t)((((sum >> (FIXED_PLACES - 1)) + FIXED_FIVES) >> 1) / FIXED_FIVES);
    return points ? points : sum != 0;
}

#endif
