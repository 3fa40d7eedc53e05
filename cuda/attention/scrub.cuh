// A hidden key has a weight of zero, but zero times a NaN or an infinity is NaN. So in a tile of V
// that has hidden keys, such values are replaced by zeros. `Rows::restore` gives them to those who
// see them.
#pragma once

// The sign of each element of a word, and the lowest bit of its exponent.
constexpr u32 SIGNS = Input::BITS == 32 ? 0x80000000 : 0x80008000;
constexpr u32 UNITS = SIGNS >> (Input::BITS - 1 - MANTISSA);

// A full exponent carries into the sign.
DEVICE u32 carries(u32 word) { return ((word & (SIGNS - UNITS)) + UNITS) & SIGNS; }

// Of the 16 bytes there.
DEVICE u32 carries(const u8 *place) {
    const auto own = *reinterpret_cast<const Vector<u32, 4> *>(place);
    return carries(own.at[0]) | carries(own.at[1]) | carries(own.at[2]) | carries(own.at[3]);
}

DEVICE void scrub(u8 *place) {
    u32 *words = reinterpret_cast<u32 *>(place);
#pragma unroll 1
    for (u32 i = 0; i < 4; i++)
        words[i] &= ~((carries(words[i]) >> (Input::BITS - 1)) * Input::MASK);
}
