// Fetching and decoding quantised weights, whose encoding is the header's W.
//
// A row is four sections: codes, their high bits, scales and offsets. Codes are decoded in quads,
// which shifts and masks turn into the four bytes of a word.
#pragma once

// Words FIRST to FIRST + COUNT of a run, which are adjacent in memory.
template <u32 FIRST_WORD, u32 WORDS> struct Piece {
    static constexpr u32 FIRST = FIRST_WORD, COUNT = WORDS;
};

// Where a row starts.
template <typename Layout> DEVICE const u8 *row_of(const Layout &weights, u32 batch, u32 row) {
    return weights.data + 4 * weights.index({batch, row, 0, 0}, 0);
}

// W::RUN adjacent weights of a row, as they are stored. All zeros decode to zeros.
template <typename W> struct Weights {
    static_assert(W::RUN >= 4 && 32 % W::RUN == 0, "a run is whole quads of one chunk");
    static constexpr u32 QUADS = W::RUN / 4, GROUPS = W::RUN > W::SCALE_SPAN ? 2 : 1;
    static constexpr u32 HIGH = W::CODE_WORDS, SCALES = HIGH + W::HIGH_WORDS,
                         OFFSETS = SCALES + W::SCALE_WORDS, WORDS = OFFSETS + W::OFFSET_WORDS;

    u32 words[WORDS];
    // Its first column, in the row as it is stored.
    u32 k;

    // Gives `take` each piece of the run at column `k`, and its address. It cannot be a generic
    // lambda, which NVRTC takes for the host's.
    template <typename F>
    static DEVICE void each_piece(const Params &params, const u8 *row, u32 k, F &&take) {
        const auto at = [&](u32 start, u32 span, u32 bits) {
            return row + (start + k / span * bits / 32 * 4);
        };
        const u8 *codes = row + k / (32 / W::LOW_BITS) * 4;
        take(Piece<0, (HIGH < 4 ? HIGH : 4)>{}, codes);
        if constexpr (HIGH > 4) take(Piece<4, 4>{}, codes + 16);
        if constexpr (W::HIGH_WORDS > 0)
            take(Piece<HIGH, W::HIGH_WORDS>{}, at(params.high_at, 1, W::HIGH_BITS));
        if constexpr (W::SCALE_WORDS > 0)
            take(Piece<SCALES, W::SCALE_WORDS>{},
                 at(params.scales_at, W::SCALE_SPAN, W::SCALE_BITS));
        if constexpr (W::OFFSET_WORDS > 0)
            take(Piece<OFFSETS, W::OFFSET_WORDS>{},
                 at(params.offsets_at, W::OFFSET_SPAN, W::OFFSET_BITS));
    }

    // Loads a piece.
    template <typename P> DEVICE void operator()(P, const u8 *from) {
        const auto piece = *reinterpret_cast<const Vector<u32, P::COUNT> *>(from);
#pragma unroll
        for (u32 i = 0; i < P::COUNT; i++) words[P::FIRST + i] = piece.at[i];
    }

    // The run at a `column` of the dispatch, or zeros.
    static DEVICE Weights fetch(const Params &params, const u8 *row, u32 column, bool wanted) {
        Weights run = {{}, params.first_k + column};
        if (wanted) each_piece(params, row, run.k, run);
        return run;
    }

    // The entries of the table that four nibbles name.
    static DEVICE u32 entries(u32 nibbles) {
        const u32 low = arch::permute(W::TABLE0, W::TABLE1, nibbles & 0x7777),
                  high = arch::permute(W::TABLE2, W::TABLE3, nibbles & 0x7777);
        return arch::permute(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
    }

    // Quad j, or if that is even it may be the `next`. A whole level is its byte less the zero
    // point.
    DEVICE u32 bytes(u32 j, bool next = false) const {
        const u32 quad = k / W::RUN * QUADS + j + next;
        if constexpr (W::LOW_BITS == 8) {
            return (next ? words[(j + 1) % HIGH] : words[j]) ^ W::FLIPPED;
        } else if constexpr (W::LOOKS_UP) {
            const u32 word = words[j / 2];
            return arch::permute(entries(word), entries(word >> 16), 0x6420 + quad % 2 * 0x1111);
        } else {
            u32 codes = words[j / 2] >> quad % 2 * 4 & 0x0f0f0f0f;
            if constexpr (W::HIGH_BITS > 0) {
                const u32 high = words[HIGH + j * W::HIGH_BITS / 8] >> quad * W::HIGH_BITS % 8;
                codes |= (high & ((1 << W::HIGH_BITS) - 1) * 0x01010101) << 4;
            }
            return codes;
        }
    }

    // Quad j's scale or offset, in the low bits of a word.
    template <u32 FIRST, u32 BITS> DEVICE u32 field(u32 j) const {
        const u32 group = j * GROUPS / QUADS;
        if constexpr (BITS == 0) return 0;
        else if constexpr (BITS == 32) return words[FIRST + group];
        else return words[FIRST] >> (k / (GROUPS * W::SCALE_SPAN) * GROUPS + group) * BITS % 32;
    }
    DEVICE u32 scale(u32 j) const { return field<SCALES, W::SCALE_BITS>(j); }
    DEVICE u32 offset(u32 j) const { return field<OFFSETS, W::OFFSET_BITS>(j); }
    DEVICE u32 zero_point(u32 j) const { return W::WHOLE_ZEROS ? offset(j) & 0xff : W::ZERO_POINT; }

    // One `half` of a quad of 8-bit floats, as f16. With its fields where f16 has them, E4M3 is 256
    // times too small, and only its NaN carries into the exponent's top bit.
    static DEVICE u32 widened(u32 bytes, u32 half) {
        const u32 pair = arch::permute(bytes, 0, 0x1404 + half * 0x2020), size = pair & 0x7f007f00;
        if constexpr (!W::IS_E4M3) return pair;
        else return (pair & 0x80008000) | (size | ((size + 0x01000100) & 0x80008000)) >> 1;
    }

    // The two weights in one `half` of some `codes`, which have quad j's scale.
    DEVICE Vector<f32, 2> two_floats(u32 j, u32 codes, u32 half) const {
        if constexpr (W::NESTED) {
            const u32 own = scale(j), outer = words[OFFSETS];
            const f32 factor =
                F16::decode(outer) * f32(W::BIASES ? U8::decode(own) : I8::decode(own));
            // Such a zero point is a power of two, so this bias is exact.
            const f32 bias = W::BIASES ? -F16::decode(outer >> 16) * f32(U8::decode(own >> 8))
                                       : -factor * W::ZERO_POINT;
            // As an f16 a byte counts in units of 2⁻²⁴, for which these scales have room.
            const u32 pair = arch::permute(codes, 0, 0x4140 + half * 0x202);
            return {{fma(F16::decode(pair), factor * 0x1p24f, bias),
                     fma(F16::decode(pair >> 16), factor * 0x1p24f, bias)}};
        }
        f32 factor = W::IS_E4M3 ? 256 : 1;
        if constexpr (W::SCALE_BITS > 0) factor *= W::Scale::decode(scale(j));
        const f32 bias = W::BIASES ? W::Offset::decode(offset(j)) : -0.f;
        // Below these bits a byte counts from 2²³, which is quicker than converting it.
        constexpr u32 UNITS = 0x4b000000;
        Vector<f32, 2> weights;
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            const u32 placed = arch::permute(codes, UNITS, 0x7650 + 2 * half + i);
            f32 level = W::FLOAT_CODES ? F16::decode(widened(codes, half) >> 16 * i)
                                       : arch::f32_from_bits(placed) -
                                             arch::f32_from_bits(UNITS | zero_point(j));
            if constexpr (W::FLOAT_ZEROS) level -= W::Offset::decode(offset(j));
            weights.at[i] = fma(level, factor, bias);
        }
        return weights;
    }

    // The same trick for 16-bit floats: from 2⁷ in bf16, and from 2¹⁰ in f16.
    static constexpr u32 PAIR_UNITS = W::IS_BF16 ? 0x43004300 : 0x64006400;

    // Two weights, from codes that are `placed` below those bits. In f16 they may lie `shift` too
    // high.
    DEVICE u32 scaled_pair(u32 j, u32 placed, u32 shift) const {
        constexpr u32 ONES = W::IS_BF16 ? 0x3f803f80 : 0x3c003c00, NEGATIVE = 0x80008000;
        const auto twice = [](u32 bits) { return arch::permute(bits, 0, 0x1010); };
        const u32 smaller = shift * 0x04000400;
        const u32 less = NEGATIVE | (PAIR_UNITS - smaller) | (zero_point(j) << shift) * 0x10001;
        const u32 levels = arch::fma_pairs<W::IS_BF16>(placed, ONES - smaller, less);
        if constexpr (W::SCALE_BITS == 0) return levels;
        const u32 bias = W::BIASES ? twice(offset(j)) : NEGATIVE;
        return arch::fma_pairs<W::IS_BF16>(levels, twice(scale(j)), bias);
    }

    // Two weights as a word of two 16-bit floats, each rounded once.
    DEVICE u32 two_halves(u32 j, u32 codes, u32 half) const {
        if constexpr (W::IN_PAIRS) {
            return scaled_pair(j, arch::permute(codes, PAIR_UNITS, 0x5150 + half * 0x202), 0);
        } else {
            const Vector<f32, 2> x = two_floats(j, codes, half);
            return arch::narrow_pair<W::IS_BF16>(x.at[0], x.at[1]);
        }
    }

    DEVICE Vector<f32, 4> floats(u32 j) const {
        const auto low = two_floats(j, bytes(j), 0), high = two_floats(j, bytes(j), 1);
        return {{low.at[0], low.at[1], high.at[0], high.at[1]}};
    }

    // Quad j as W::Element.
    DEVICE Packed<typename W::Element, 4> quad(u32 j) const {
        if constexpr (W::Element::BITS == 32) return pack<F32>(floats(j));
        else return {{two_halves(j, bytes(j), 0), two_halves(j, bytes(j), 1)}};
    }

    // Weights 8·octet + 2·i and the next. Only i may differ between lanes.
    DEVICE u32 pair(u32 octet, u32 i) const {
        if constexpr (W::LOOKS_UP) {
            const u32 levels = entries(words[octet] >> i % 2 * 16);
            return two_halves(2 * octet, arch::permute(levels, 0, 0x20 + i / 2 * 0x11), 0);
        } else if constexpr (W::IN_PAIRS && !W::IS_BF16 && W::LOW_BITS + W::HIGH_BITS == 4) {
            // Leaving a high nibble where it is saves a shift.
            const u32 bytes = arch::permute(words[octet], 0, 0x4140 + i % 2 * 0x202),
                      shift = i / 2 * 4;
            return scaled_pair(2 * octet, (bytes & 0x000f000f << shift) | PAIR_UNITS, shift);
        } else {
            return two_halves(2 * octet, bytes(2 * octet, i >= 2), i % 2);
        }
    }

    // The i-th 16 bytes of it, decoded.
    DEVICE Vector<u32, 4> vector(u32 i) const {
        if constexpr (W::Element::BITS == 32) {
            return quad(i);
        } else {
            const auto first = quad(2 * i), second = quad(2 * i + 1);
            return {{first.at[0], first.at[1], second.at[0], second.at[1]}};
        }
    }
};
