// All of Lanewise: define, schedule, build and call.
#pragma once

// IWYU pragma: begin_exports
#include "lanewise/array.h"
#include "lanewise/builder.h"
#include "lanewise/bundle.h"
#include "lanewise/device.h"
#include "lanewise/dtype.h"
#include "lanewise/error.h"
#include "lanewise/export.h"
#include "lanewise/expr.h"
#include "lanewise/formats.h"
#include "lanewise/kernel.h"
#include "lanewise/ops.h"
#include "lanewise/quantized.h"
#include "lanewise/recording.h"
#include "lanewise/schedule.h"
#include "lanewise/target.h"
#include "lanewise/tensor.h"
#include "lanewise/tune.h"
// IWYU pragma: end_exports
