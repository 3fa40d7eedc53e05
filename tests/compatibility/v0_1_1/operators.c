// A program that calls each operator.
#include "check.h"

static void products(const wt_context *context) {
    float d[4] = {0}, best[2] = {0};
    int32_t places[2] = {0};
    DLTensor *shifted = FLOATS(values, 2, 2), *reversed = FLOATS(values + 3, 2, 2);
    shifted->byte_offset = 16;
    reversed->strides = (int64_t[]){-2, -1};
    OK(wt_matmul(context, shifted, FLOATS(identity, 2, 2), NULL, FLOATS(d, 2, 2)));
    HOLDS(float, d, 4, 5, 6, 7);

    wt_matmul_options options = {0};
    options.alpha = &(wt_scalar){.re = 2};
    options.c = FLOATS(d, 2, 2);
    OK(wt_matmul(context, reversed, FLOATS(identity, 2, 2), &options, options.c));
    HOLDS(float, d, 10, 9, 8, 7);

    options = (wt_matmul_options){0};
    options.reduction = "max";
    options.indices = INTS(places, 2);
    OK(wt_matmul(context, FLOATS(identity, 2, 2), FLOATS(values, 2, 4), &options, FLOATS(best, 2)));
    HOLDS(float, best, 3, 7);
    HOLDS(int32_t, places, 3, 3);
}

static void rows(const wt_context *context) {
    float d[4] = {0}, residual[] = {2, -3}, pair[2] = {0};
    int32_t places[2] = {0};
    const wt_expr *x = LOAD(FLOATS(values, 2, 2));
    const wt_expr square = {.function = "mul", .operands = {x, x}};
    const wt_expr saved = {.function = "save", .operands = {&square}, .tensor = FLOATS(d, 2, 2)};
    OK(wt_reduce(context, "sum", &saved, NULL, FLOATS(pair, 2)));
    HOLDS(float, pair, 1, 13);
    HOLDS(float, d, 0, 1, 4, 9);

    const wt_norm_options options = {.residual = FLOATS(residual, 2)};
    OK(wt_norm(context, "rms", LOAD(FLOATS(values, 2)), 0, &options, INTS(places, 2)));
    HOLDS(float, residual, 2, -2);
    HOLDS(int32_t, places, 1, -1);

    OK(wt_topk(context, LOAD(FLOATS(values, 8)), 2, true, FLOATS(pair, 2), INTS(places, 2)));
    HOLDS(int32_t, places, 7, 6);
    places[0] = 1;
    OK(wt_gather(context, FLOATS(values, 4, 2), INTS(places, 2), NULL, FLOATS(d, 2, 2)));
    HOLDS(float, d, 2, 3, 0, 0);
    OK(wt_scatter(context, FLOATS(pair, 1, 2), INTS(places, 1), NULL, FLOATS(d, 2, 2)));
    HOLDS(float, d, 2, 3, 7, 6);
    const wt_expr negated = {.function = "neg", .operands = {&(wt_expr){.function = "acc"}}};
    OK(wt_scatter(context, FLOATS(pair, 1, 2), INTS(places, 1), &negated, FLOATS(d, 2, 2)));
    HOLDS(float, d, 2, 3, -7, -6);
}

static void weights(const wt_context *context) {
    // Eight inputs by eight outputs: every column has the codes 0 to 7, and the zero point 1.
    int32_t qweight[8], qzeros[] = {0}, row[] = {2};
    float scales[] = {1, 2, 3, 4, 5, 6, 7, 8}, y[8] = {0};
    for (int i = 0; i < 8; i++) qweight[i] = 0x76543210;
    wt_weights *w;
    OK(wt_weights_from_checkpoint(context, "gptq", INTS(qweight, 1, 8), INTS(qzeros, 1, 1),
                                  FLOATS(scales, 1, 8), NULL, 0, &w));
    OK(wt_matmul_quantized(context, FLOATS(values, 8), NULL, w, NULL, FLOATS(y, 8)));
    HOLDS(float, y, 112, 224, 336, 448, 560, 672, 784, 896);
    OK(wt_gather_quantized(context, w, INTS(row, 1), NULL, FLOATS(y, 1, 8)));
    HOLDS(float, y, -3, 0, 3, 6, 9, 12, 15, 18);
    wt_weights_free(w);

    float ends[] = {0, 15, 30, 8}, same[4] = {0}, scale[1] = {0};
    OK(wt_weights_from_floats(context, FLOATS(ends, 1, 4), 4, 32, &w));
    OK(wt_dequantize(context, w, FLOATS(same, 1, 4)));
    HOLDS(float, same, 0, 16, 30, 8);
    wt_weights_free(w);

    uint8_t codes[1];
    DLTensor *fp8 = FLOATS(codes, 1, 1);
    fp8->dtype = (DLDataType){kDLFloat8_e4m3fn, 8, 1};
    OK(wt_quantize(context, FLOATS((float[]){448}, 1, 1), fp8, FLOATS(scale, 1, 1)));
    assert(codes[0] == 0x7e && scale[0] > 0.999 && scale[0] < 1.001);
    REFUSED(wt_weights_from_gguf(context, "q3_k", fp8, &w), NOT_SUPPORTED, "unknown GGUF type");
    REFUSED(wt_matmul_quantized(context, fp8, NULL, w, NULL, fp8), INVALID_PROBLEM, "is null");
}

static void attention(const wt_context *context) {
    float q[2] = {0}, cache[] = {0, 2, 4, 6, 8}, y[2] = {0}, sums[2] = {0};
    int32_t length[] = {2};
    wt_attention_options options = {0};
    options.causal = true;
    options.key_lengths = INTS(length, 1);
    options.log_sum_exp = FLOATS(sums, 2);
    DLTensor *keys = FLOATS(cache, 5, 1);
    OK(wt_attention(context, FLOATS(q, 2, 1), keys, keys, &options, FLOATS(y, 2, 1)));
    HOLDS(float, y, 0, 1);
    assert(sums[1] > 0.693 && sums[1] < 0.694);
    options.window_left = &(size_t){0};
    OK(wt_attention(context, FLOATS(q, 2, 1), keys, keys, &options, FLOATS(y, 2, 1)));
    HOLDS(float, y, 0, 2);
    REFUSED(wt_attention(context, FLOATS(q, 1, 2), keys, keys, NULL, keys), INVALID_PROBLEM,
            "equally wide");
}

static void images(const wt_context *context) {
    float taps[] = {1, 10}, y[4] = {0};
    wt_conv_options options = {0};
    options.window = (wt_window){.stride = {2}, .padding_before = {1}};
    DLTensor *signal = FLOATS(values, 1, 7, 1), *filter = FLOATS(taps, 1, 2, 1);
    OK(wt_conv(context, signal, filter, &options, FLOATS(y, 1, 4, 1)));
    HOLDS(float, y, 0, 21, 43, 65);
    OK(wt_pool(context, "max", FLOATS(values, 1, 4, 2), (size_t[]){2}, NULL, NULL,
               FLOATS(y, 1, 2, 2)));
    HOLDS(float, y, 2, 3, 6, 7);
    REFUSED(wt_conv(context, signal, filter, NULL, FLOATS(y, 1, 4, 1)), INVALID_PROBLEM,
            "[1, 6, 1]");
    REFUSED(wt_pool(context, "max", signal, NULL, NULL, NULL, signal), INVALID_PROBLEM, "is null");
}

static void experts(const wt_context *context) {
    float x[] = {1, 2}, w[] = {10, 20, 30}, shares[] = {1, 2, 3, 4}, made[4] = {0}, y[2] = {0};
    int32_t choices[] = {2, 0, 0, -1}, ends[3] = {0}, tokens[4], rows[4];
    OK(wt_route(context, INTS(choices, 2, 2), INTS(ends, 3), INTS(tokens, 4), INTS(rows, 2, 2)));
    HOLDS(int32_t, ends, 2, 2, 3);
    wt_matmul_options options = {0};
    options.ends = INTS(ends, 3);
    options.gather = INTS(tokens, 4);
    made[3] = 7;
    OK(wt_matmul(context, FLOATS(x, 2, 1), FLOATS(w, 3, 1, 1), &options, FLOATS(made, 4, 1)));
    HOLDS(float, made, 10, 20, 30, 7);
    options.zero_rest = true;
    OK(wt_matmul(context, FLOATS(x, 2, 1), FLOATS(w, 3, 1, 1), &options, FLOATS(made, 4, 1)));
    HOLDS(float, made, 10, 20, 30, 0);
    OK(wt_combine(context, FLOATS(made, 4, 1), INTS(rows, 2, 2), FLOATS(shares, 2, 2), NULL,
                  FLOATS(y, 2, 1)));
    HOLDS(float, y, 50, 60);

    options = (wt_matmul_options){0};
    options.triangle = "upper";
    OK(wt_matmul(context, FLOATS(x, 2, 1), FLOATS(x, 1, 2), &options, FLOATS(made, 2, 2)));
    HOLDS(float, made, 1, 2, 30, 4);

    const wt_product list[] = {{FLOATS(x, 1, 2), FLOATS(x, 2, 1), NULL, FLOATS(y, 1, 1)},
                               {FLOATS(x, 2, 1), FLOATS(w, 1, 2), NULL, FLOATS(made, 2, 2)}};
    OK(wt_matmul_list(context, list, 2));
    OK(wt_matmul_list(context, NULL, 0));
    HOLDS(float, y, 5, 60);
    HOLDS(float, made, 10, 20, 20, 40);
}

int main(int count, char **arguments) {
    wt_context *context;
    OK(wt_open(&(wt_options){.backend = count > 1 ? arguments[1] : NULL}, &context));
    products(context);
    rows(context);
    weights(context);
    attention(context);
    images(context);
    experts(context);
    printf("the operators are right on %s\n", wt_describe(context));
    wt_close(context);
}
