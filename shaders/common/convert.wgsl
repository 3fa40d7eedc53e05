// Elements' bits to arithmetic values and back, four at a time. WGSL promises nothing about how its
// own conversions round, so by default these use integer operations. None needs `shader-f16`.

fn decode_f32(bits: vec4<u32>) -> vec4<f32> { return bitcast<vec4<f32>>(bits); }
fn encode_f32(value: vec4<f32>) -> vec4<u32> { return bitcast<vec4<u32>>(value); }

fn is_nan_f32(value: vec4<f32>) -> vec4<bool> {
    return (encode_f32(value) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
}

// bits / 2^shift, to nearest even.
fn round_off(bits: vec4<u32>, shift: vec4<u32>) -> vec4<u32> {
    return (bits + (vec4(1u) << (shift - 1u)) - 1u + ((bits >> shift) & vec4(1u))) >> shift;
}

fn decode_bf16(bits: vec4<u32>) -> vec4<f32> { return decode_f32(bits << vec4(16u)); }

fn encode_bf16(value: vec4<f32>) -> vec4<u32> {
    return select(round_off(encode_f32(value), vec4(16u)), vec4(0x7fffu), is_nan_f32(value));
}

// The difference between the exponent biases of f32 and f16, in an f32's exponent field.
const REBIAS = 112u << 23u;

// A device that has shown its own conversion to be right saves a dozen operations an element.
fn decode_f16(bits: vec4<u32>) -> vec4<f32> {
    if UNPACKS_HALVES {
        let low = vec2(unpack2x16float(bits[0])[0], unpack2x16float(bits[1])[0]);
        return vec4(low, unpack2x16float(bits[2])[0], unpack2x16float(bits[3])[0]);
    }
    let size = bits & vec4(0x7fffu);
    let normal = (size << vec4(13u)) + select(vec4(REBIAS), vec4(2u * REBIAS), size >= vec4(0x7c00u));
    let subnormal = encode_f32(vec4<f32>(size) * 0x1p-24f);
    let sign_bit = (bits & vec4(0x8000u)) << vec4(16u);
    return decode_f32(sign_bit | select(normal, subnormal, size < vec4(0x400u)));
}

// This way it saves two dozen.
fn encode_f16(value: vec4<f32>) -> vec4<u32> {
    if PACKS_HALVES {
        return spread_16(vec2(pack2x16float(value.xy), pack2x16float(value.zw))) & vec4(0xffffu);
    }
    let bits = encode_f32(value);
    let size = bits & vec4(0x7fffffffu);
    let normal = min(round_off(size - REBIAS, vec4(13u)), vec4(0x7c00u));
    let exponent = clamp(size >> vec4(23u), vec4(101u), vec4(112u));
    let subnormal = round_off((size & vec4(0x7fffffu)) | vec4(0x800000u), 126u - exponent);
    let finite = select(normal, subnormal, size < vec4(113u << 23u));
    return ((bits >> vec4(16u)) & vec4(0x8000u)) | select(finite, vec4(0x7fffu), is_nan_f32(value));
}

fn decode_e5m2(bits: vec4<u32>) -> vec4<f32> { return decode_f16(bits << vec4(8u)); }

// With its fields where f16 has them, only the bias differs.
fn decode_e4m3(bits: vec4<u32>) -> vec4<f32> {
    let size = bits & vec4(0x7fu);
    let half = ((bits & vec4(0x80u)) << vec4(8u)) | (size << vec4(7u));
    let value = encode_f32(256.0 * decode_f16(half));
    return decode_f32(select(value, vec4(0x7fc00000u), size == vec4(0x7fu)));
}

// An 8-bit float that saturates at `greatest`, and whose least normal value has this exponent field
// as an f32.
fn encode_byte(value: vec4<f32>, mantissa: u32, least: u32, greatest: f32) -> vec4<u32> {
    let bits = encode_f32(value);
    let size = min(bits & vec4(0x7fffffffu), encode_f32(vec4(greatest)));
    let normal = round_off(size - ((least - 1u) << 23u), vec4(23u - mantissa));
    let below = least - clamp(size >> vec4(23u), vec4(least - 6u), vec4(least));
    let subnormal = round_off((size & vec4(0x7fffffu)) | vec4(0x800000u), 23u - mantissa + below);
    let finite = ((bits >> vec4(24u)) & vec4(0x80u)) | select(normal, subnormal, below > vec4(0u));
    return select(finite, vec4(0x7fu), is_nan_f32(value));
}

fn encode_e4m3(value: vec4<f32>) -> vec4<u32> { return encode_byte(value, 3u, 121u, 448.0); }
fn encode_e5m2(value: vec4<f32>) -> vec4<u32> { return encode_byte(value, 2u, 113u, 57344.0); }

// Toward zero, to a value of a float that is described in the same way. Infinities and NaN stay.
fn chop(value: vec4<f32>, mantissa: u32, least: u32, greatest: f32) -> vec4<f32> {
    let bits = encode_f32(value);
    let whole = bits & vec4(0x7fffffffu);
    let size = min(whole, encode_f32(vec4(greatest)));
    let dropped = 23u - mantissa + least - clamp(size >> vec4(23u), vec4(1u), vec4(least));
    let kept = select((size >> dropped) << dropped, vec4(0u), dropped > vec4(23u));
    return decode_f32(select((bits ^ whole) | kept, bits, whole >= vec4(0x7f800000u)));
}

fn chop_f32_to_f16(v: vec4<f32>) -> vec4<f32> { return chop(v, 10u, 113u, 65504.0); }
fn chop_f32_to_bf16(v: vec4<f32>) -> vec4<f32> { return chop(v, 7u, 1u, 0x1.fep127f); }
fn chop_f32_to_e4m3(v: vec4<f32>) -> vec4<f32> { return chop(v, 3u, 121u, 448.0); }
fn chop_f32_to_e5m2(v: vec4<f32>) -> vec4<f32> { return chop(v, 2u, 113u, 57344.0); }

// The leading 24 bits of an integer, the last of them set if `sticky` and any that follow are.
fn leading_bits(v: vec4<i32>, sticky: bool) -> vec4<f32> {
    let size = encode_i32(abs(v));
    let dropped = 8u - min(countLeadingZeros(size), vec4(8u));
    let kept = size >> dropped;
    let odd = ones(vec4(sticky) & ((kept << dropped) != size));
    let value = vec4<f32>((kept | odd) << dropped);
    return select(value, -value, v < vec4(0));
}

fn chop_i32_to_f32(v: vec4<i32>) -> vec4<f32> { return leading_bits(v, false); }
fn narrow_i32(v: vec4<i32>) -> vec4<f32> { return leading_bits(v, true); }

fn decode_i32(bits: vec4<u32>) -> vec4<i32> { return bitcast<vec4<i32>>(bits); }
fn decode_i16(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits << vec4(16u)) >> vec4(16u); }
fn decode_i8(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits << vec4(24u)) >> vec4(24u); }
fn decode_i4(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits << vec4(28u)) >> vec4(28u); }
fn decode_u8(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits & vec4(0xffu)); }
fn decode_u4(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits & vec4(0xfu)); }
fn decode_b1(bits: vec4<u32>) -> vec4<i32> { return decode_i32(bits & vec4(1u)); }

fn saturate_to(value: vec4<i32>, least: i32, greatest: i32) -> vec4<u32> {
    return encode_i32(clamp(value, vec4(least), vec4(greatest))) & vec4(u32(greatest - least));
}

fn encode_i32(value: vec4<i32>) -> vec4<u32> { return bitcast<vec4<u32>>(value); }
fn encode_i16(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, -32768, 32767); }
fn encode_i8(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, -128, 127); }
fn encode_i4(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, -8, 7); }
fn encode_u8(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, 0, 255); }
fn encode_u4(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, 0, 15); }
fn encode_b1(value: vec4<i32>) -> vec4<u32> { return saturate_to(value, 0, 1); }
