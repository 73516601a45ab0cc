#pragma once

#include "lamina/error.hpp"

namespace lamina::runtime {

/// The caller's workspace is smaller than `minimum_bytes`.
class WorkspaceError : public BudgetError {
 public:
  using BudgetError::BudgetError;
};

}  // namespace lamina::runtime
