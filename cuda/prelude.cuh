// What a generated header builds on.
#pragma once
#include "math.cuh"
#include "tensor.cuh"
