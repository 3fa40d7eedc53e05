// Tensors on the host that are just large enough, and checks of a call's status.
#pragma once
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "warptile.h"

#define COUNT(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define TENSOR(code, pointer, ...)                                                                 \
    (&(DLTensor){.data = pointer,                                                                  \
                 .device = {kDLCPU, 0},                                                            \
                 .ndim = COUNT(int64_t, __VA_ARGS__),                                              \
                 .dtype = {code, 32, 1},                                                           \
                 .shape = (int64_t[]){__VA_ARGS__}})
#define FLOATS(...) TENSOR(kDLFloat, __VA_ARGS__)
#define INTS(...) TENSOR(kDLInt, __VA_ARGS__)
#define LOAD(operand) (&(wt_expr){.function = "load", .tensor = operand})
#define HOLDS(type, values, ...) assert(!memcmp(values, (type[]){__VA_ARGS__}, sizeof values))
#define OK(call) expect(call, WT_STATUS_OK, "", __LINE__)
#define REFUSED(call, status, text) expect(call, WT_STATUS_##status, text, __LINE__)

static void expect(wt_status given, wt_status wanted, const char *text, int line) {
    const bool is_right = given == wanted && strstr(wt_last_error(), text);
    if (!is_right) fprintf(stderr, "line %d: status %d: %s\n", line, given, wt_last_error());
    assert(is_right);
}

static float values[] = {0, 1, 2, 3, 4, 5, 6, 7}, identity[] = {1, 0, 0, 1};
