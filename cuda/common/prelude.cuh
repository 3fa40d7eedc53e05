// What a generated header builds on.
#pragma once
#include "common/math.cuh"
#include "common/tensor.cuh"
