// A layer and its softmax as one graph, on the best device or on the backend that is named.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "warptile.h"

enum { TOKENS = 2, INPUTS = 3, OUTPUTS = 2 };

static const DLDataType F32 = {kDLFloat, 32, 1};

static void check(wt_status status) {
    if (status == WT_STATUS_OK) return;
    fprintf(stderr, "warptile: %s\n", wt_last_error());
    exit(EXIT_FAILURE);
}

// Null strides mean packed rows.
static DLTensor on_host(float *data, int64_t shape[2]) {
    return (DLTensor){.data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = F32, .shape = shape};
}

int main(int count, char **arguments) {
    wt_context *context, *recorder;
    check(wt_open(&(wt_options){.backend = count > 1 ? arguments[1] : NULL}, &context));

    float inputs[] = {1, 2, 3, 4, 5, 6}, weights[] = {1, 0, -1, 0, 1, 0}, result[TOKENS * OUTPUTS];
    int64_t shapes[3][2] = {{TOKENS, INPUTS}, {OUTPUTS, INPUTS}, {TOKENS, OUTPUTS}};
    const DLTensor host[] = {on_host(inputs, shapes[0]), on_host(weights, shapes[1]),
                             on_host(result, shapes[2])};
    wt_tensor *tensors[3];
    for (int i = 0; i < 3; i++) check(wt_tensor_new(context, F32, 2, shapes[i], &tensors[i]));
    const DLTensor x = wt_tensor_view(tensors[0]), w = wt_tensor_view(tensors[1]),
                   y = wt_tensor_view(tensors[2]);
    check(wt_copy(context, &host[1], &w));

    // A view is the same tensor with another shape and strides: here, the transpose.
    DLTensor transposed = w;
    transposed.shape = (int64_t[]){INPUTS, OUTPUTS};
    transposed.strides = (int64_t[]){1, INPUTS};

    // y = softmax(relu(x·wᵀ) / 2)
    const wt_expr acc = {.function = "acc"}, two = {.function = "number", .number = {2}};
    const wt_expr halved = {.function = "div", .operands = {&acc, &two}};
    const wt_matmul_options options = {.activation = "relu", .epilogue = &halved};
    wt_graph *graph;
    check(wt_recorder(context, &recorder));
    check(wt_matmul(recorder, &x, &transposed, &options, &y));
    check(wt_softmax(recorder, &(wt_expr){.function = "previous"}, NULL, &y));
    check(wt_graph_new(recorder, &graph));
    wt_close(recorder);

    check(wt_copy(context, &host[0], &x));
    check(wt_graph_run(context, graph));
    check(wt_copy(context, &y, &host[2]));
    const bool is_right = fabsf(result[0] - 1 / (1 + expf(1))) < 1e-6f &&
                          fabsf(result[3] - 1 / (1 + expf(-2.5f))) < 1e-6f;
    printf("the layer is %s on %s\n", is_right ? "right" : "WRONG", wt_describe(context));

    wt_graph_free(graph);
    for (int i = 0; i < 3; i++) wt_tensor_free(tensors[i]);
    wt_close(context);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
