#pragma once

#include "lamina/lamina.hpp"
#include "plan/trace.h"

struct [[gnu::visibility("hidden")]] lamina::Profile::Impl : plan::Trace{};
