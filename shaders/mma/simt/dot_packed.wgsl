// A cell is four 8-bit integers along K, multiplied by one instruction.

// The only call of its kind: naga's MSL declares a value again for each one that takes it.
fn unsigned_dot(a: u32, b: u32) -> i32 { return i32(dot4U8Packed(a, b)); }

// There is no mixed form, but a signed byte is its unsigned self with the top bit flipped, less 128.
fn mixed_dot(signed_bytes: u32, bytes: u32) -> i32 {
    const TOP_BITS = 0x80808080u;
    return unsigned_dot(signed_bytes ^ TOP_BITS, bytes) - unsigned_dot(TOP_BITS, bytes);
}

fn byte_dot(a: u32, b: u32) -> i32 {
    if A_SIGNED && B_SIGNED {
        return dot4I8Packed(a, b);
    } else if A_SIGNED {
        return mixed_dot(a, b);
    } else if B_SIGNED {
        return mixed_dot(b, a);
    }
    return unsigned_dot(a, b);
}

fn accumulate(a: i32, b: i32, sum: i32) -> i32 { return sum + byte_dot(u32(a), u32(b)); }
