// What must be refused.
#include "check.h"

static void refusals(const wt_context *context) {
    float d[4];
    const DLTensor *x = FLOATS(identity, 2, 2), *y = FLOATS(d, 2, 2);
    REFUSED(wt_matmul(NULL, x, x, NULL, y), INVALID_PROBLEM, "the context is null");
    REFUSED(wt_matmul(context, x, NULL, NULL, y), INVALID_PROBLEM, "B is null");
    REFUSED(wt_matmul(context, x, FLOATS(values, 4, 2), NULL, y), INVALID_PROBLEM, "inner sizes");
    wt_matmul_options options = {.beta = &(wt_scalar){.re = 2}};
    REFUSED(wt_matmul(context, x, x, &options, y), INVALID_PROBLEM, "beta scales c");
    options = (wt_matmul_options){.reserved = {1}};
    REFUSED(wt_matmul(context, x, x, &options, y), NOT_SUPPORTED, "reserved");
    REFUSED(wt_copy(context, FLOATS(NULL, 2), y), INVALID_PROBLEM, "data is null");
    REFUSED(wt_copy(context, FLOATS(values, -2), y), INVALID_LAYOUT, "no memory holds");
    REFUSED(wt_copy(context, x, FLOATS(d, 1 << 30, 1 << 20)), OUT_OF_MEMORY, "cannot make");
    REFUSED(wt_map(context, NULL, y), INVALID_PROBLEM, "the input is missing");
    REFUSED(wt_map(context, &(wt_expr){.function = "add"}, y), INVALID_PROBLEM, "2 operands");
    REFUSED(wt_map(context, &(wt_expr){.function = "\xff"}, y), INVALID_PROBLEM, "UTF-8");
    const wt_expr circle = {.function = "neg", .operands = {&circle}};
    REFUSED(wt_map(context, &circle, y), NOT_SUPPORTED, "256 nodes");

    wt_tensor *tensor;
    OK(wt_tensor_new(context, x->dtype, 2, x->shape, &tensor));
    DLTensor own = wt_tensor_view(tensor);
    REFUSED(wt_matmul(context, &own, x, NULL, &own), INVALID_LAYOUT, "A overlaps D");
    own.byte_offset = 4;
    REFUSED(wt_copy(context, &own, y), INVALID_LAYOUT, "does not fit");
    wt_tensor_free(tensor);

    wt_context *other;
    OK(wt_recorder(context, &other));
    REFUSED(wt_copy(other, x, y), INVALID_PROBLEM, "on the host");
    wt_close(other);
    REFUSED(wt_open(&(wt_options){.backend = "tpu"}, &other), INVALID_PROBLEM, "unknown backend");
    assert(!other);
    wt_close(other);
}

int main(int count, char **arguments) {
    wt_context *context;
    OK(wt_open(&(wt_options){.backend = count > 1 ? arguments[1] : NULL}, &context));
    refusals(context);
    printf("the refusals are right on %s\n", wt_describe(context));
    wt_close(context);
}
