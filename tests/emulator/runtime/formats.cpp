// The 16-bit floats.
#include <math.h>

#include "emulator.h"

namespace emulator {
namespace {

unsigned short round_to(double value, int fraction_bits) {
    const int exponent_bits = 15 - fraction_bits, least_exponent = 2 - (1 << (exponent_bits - 1));
    const unsigned infinity = ((1u << exponent_bits) - 1) << fraction_bits;
    if (isnan(value)) return 0x7fff;
    unsigned bits = isinf(value) ? infinity : 0;
    if (isfinite(value) && value != 0) {
        const int exponent = ilogb(value) < least_exponent ? least_exponent : ilogb(value);
        // The significand's leading one carries into the exponent field.
        bits = (unsigned(exponent - least_exponent) << fraction_bits) +
               unsigned(rint(scalbn(fabs(value), fraction_bits - exponent)));
    }
    return static_cast<unsigned short>((signbit(value) ? 0x8000 : 0) |
                                       (bits < infinity ? bits : infinity));
}

} // namespace

float from_f16(unsigned bits) {
    const unsigned exponent = (bits >> 10) & 31, fraction = bits & 1023;
    float size = float(fraction) * 0x1p-24f;
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    else if (exponent > 0) size = float(1024 + fraction) * float(1u << exponent) * 0x1p-25f;
    return (bits & 0x8000) != 0 ? -size : size;
}

unsigned short to_f16(double value) { return round_to(value, 10); }
unsigned short to_bf16(double value) { return round_to(value, 7); }

} // namespace emulator
