// Fetching and decoding tensor x's quantised weights, whose encoding the header gives as W.
//
// A row is four sections: codes, their high bits, scales and offsets. Codes are decoded in quads,
// which shifts and masks turn into the four bytes of a word.

// A run is whole quads of one chunk.
const_assert W_RUN >= 4u && 32u % W_RUN == 0u;
const W_GROUPS = select(1u, 2u, W_RUN > W_SCALE_SPAN);

// W_RUN adjacent weights of a row, as they are stored. All zeros decode to zeros.
struct Weights {
    codes: vec4<u32>,
    more_codes: vec4<u32>,
    high: vec2<u32>,
    scales: vec2<u32>,
    offsets: vec2<u32>,
    // Its first column, in the row as it is stored.
    k: u32,
}

// What turns the levels of a run's first group, and of its second, into weights.
struct Scaling {
    zero: vec2<f32>,
    factor: vec2<f32>,
    bias: vec2<f32>,
}

fn fetch_words(at: u32, count: u32) -> vec2<u32> {
    var words = vec2<u32>();
    if count > 0u {
        words[0] = x_word(at);
    }
    if count > 1u {
        words[1] = x_word(at + 1u);
    }
    return words;
}

// The run at a `column` of the dispatch, in the row that starts at word `row`.
fn fetch_weights(row: u32, column: u32) -> Weights {
    var run: Weights;
    let k = params.first_k + column;
    let codes = row + k / (32u / W_LOW_BITS);
    if W_CODE_WORDS < 4u {
        run.codes = vec4(fetch_words(codes, W_CODE_WORDS), 0u, 0u);
    } else {
        run.codes = x_read(codes / 4u);
    }
    if W_CODE_WORDS > 4u {
        run.more_codes = x_read(codes / 4u + 1u);
    }
    run.high = fetch_words(row + params.high_at / 4u + k * W_HIGH_BITS / 32u, W_HIGH_WORDS);
    let scale = k / W_SCALE_SPAN * W_SCALE_BITS / 32u;
    run.scales = fetch_words(row + params.scales_at / 4u + scale, W_SCALE_WORDS);
    let offset = k / W_OFFSET_SPAN * W_OFFSET_BITS / 32u;
    run.offsets = fetch_words(row + params.offsets_at / 4u + offset, W_OFFSET_WORDS);
    run.k = k;
    return run;
}

// Each group's scale or offset, in the low bits of a word.
fn fields_of(words: vec2<u32>, k: u32, bits: u32) -> vec4<u32> {
    let first = k / (W_GROUPS * W_SCALE_SPAN) * W_GROUPS;
    return select(words.xxxx >> ((first + vec4(0u, 1u, 0u, 1u)) * bits % 32u), words.xyxy, bits == 32u);
}

fn scaling_of(run: Weights) -> Scaling {
    var own = Scaling(vec2(f32(W_ZERO_POINT)), vec2(1.0), vec2<f32>());
    let scales = fields_of(run.scales, run.k, W_SCALE_BITS);
    if W_NESTED {
        let outer = decode_f16(spread_16(run.offsets));
        let bytes = vec4(scales.xy, scales.xy >> vec2(8u));
        let inner = vec4<f32>(select(decode_i8(bytes), decode_u8(bytes), W_BIASES));
        own.factor = outer[0] * inner.xy;
        own.bias = select(own.bias, -outer[1] * inner.zw, W_BIASES);
    } else if W_SCALE_BITS > 0u {
        let offsets = w_offset(fields_of(run.offsets, run.k, W_OFFSET_BITS)).xy;
        own.factor = w_scale(scales).xy;
        own.zero = select(own.zero, offsets, W_WHOLE_ZEROS || W_FLOAT_ZEROS);
        own.bias = select(own.bias, offsets, W_BIASES);
    }
    return own;
}

// The codes of quad j, in the bytes of a word.
fn codes_of(run: Weights, j: u32) -> u32 {
    if W_LOW_BITS == 8u {
        return select(run.codes, run.more_codes, j >= 4u)[j % 4u] ^ W_FLIPPED;
    }
    let quad = run.k / W_RUN * (W_RUN / 4u) + j;
    let low = (run.codes[j / 2u] >> (quad % 2u * 4u)) & 0x0f0f0f0fu;
    let high = run.high[j * W_HIGH_BITS / 8u] >> (quad * W_HIGH_BITS % 8u);
    return low | ((high & (((1u << W_HIGH_BITS) - 1u) * 0x01010101u)) << 4u);
}

// Their levels, less the zero point.
fn levels_of(codes: u32, zero: f32) -> vec4<f32> {
    var bytes = spread_8(codes);
    if W_LOOKS_UP {
        let odd = (bytes & vec4(4u)) != vec4(0u);
        let low = select(vec4(W_TABLE0), vec4(W_TABLE1), odd);
        let high = select(vec4(W_TABLE2), vec4(W_TABLE3), odd);
        bytes = select(low, high, (bytes & vec4(8u)) != vec4(0u)) >> (bytes % 4u * 8u);
    }
    if W_LOOKS_UP || W_FLOAT_CODES || W_FLOAT_ZEROS {
        return w_code(bytes) - zero;
    }
    // Below these exponents a byte counts from 2²³ or 2¹⁵, which is quicker than converting it.
    let units = vec2(0x4b000000u, 0x47000000u).xyxy;
    let placed = vec2(codes, codes >> 16u).xxyy & vec2(0xffu, 0xff00u).xyxy;
    return decode_f32(placed | units) - (decode_f32(units) + zero);
}

fn quad_of(run: Weights, scaling: Scaling, j: u32) -> vec4<f32> {
    let group = 4u * j * W_GROUPS / W_RUN;
    let levels = levels_of(codes_of(run, j), scaling.zero[group]);
    if W_BIASES {
        return fma(levels, vec4(scaling.factor[group]), vec4(scaling.bias[group]));
    }
    return levels * scaling.factor[group];
}
