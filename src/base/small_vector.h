#pragma once

#include <boost/container/small_vector.hpp>
#include <span>

namespace lamina {

/// A vector that allocates only beyond N elements.
template <class T, std::size_t N = 6>
class SmallVector : public boost::container::small_vector<T, N> {
  using Base = boost::container::small_vector<T, N>;

 public:
  using Base::Base;
  explicit SmallVector(std::span<const T> items) : Base(items.begin(), items.end()) {}

  // Boost's iterators are not marked contiguous, so std::span does not accept the container itself.
  operator std::span<T>() { return {this->data(), this->size()}; }              // NOLINT(*-explicit-*)
  operator std::span<const T>() const { return {this->data(), this->size()}; }  // NOLINT(*-explicit-*)
};

}  // namespace lamina
