// Writes a run of tensor x, with any strides, whose elements are narrower than a word. The rest of a
// word may be another thread's, or not ours at all.

fn x_write(word: u32, mask: u32, bits: u32) {
    if mask == 0xffffffffu {
        atomicStore(&x_data[word], bits);
    } else {
        atomicAnd(&x_data[word], ~mask);
        atomicOr(&x_data[word], bits);
    }
}

// Elements that share a word are written together.
fn x_store(span: Span, part: u32, values: vec4<X_Value>) {
    let bits = encode_ty(values);
    var word = place_of(params.x, X_INTERLEAVED, span.row, span.column) / X_PER_WORD;
    var mask = 0u;
    var gathered = 0u;
    // unroll
    for (var j = 0u; j < 4u; j++) {
        if j < span.count {
            let index = place_of(params.x, X_INTERLEAVED, span.row, span.column + j);
            if j > 0u && index / X_PER_WORD != word {
                x_write(word, mask, gathered);
                word = index / X_PER_WORD;
                mask = 0u;
                gathered = 0u;
            }
            let shift = index % X_PER_WORD * X_BITS;
            mask |= ((1u << X_BITS) - 1u) << shift;
            gathered |= bits[j] << shift;
        }
    }
    x_write(word, mask, gathered);
}
