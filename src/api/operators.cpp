#include "api/operators.h"

#include "api/operator_graph.h"
#include "runtime/call_key.h"

namespace lamina::api {
namespace {

using runtime::Executable;
using runtime::PreparedCall;
using runtime::Ref;

struct Deciders : runtime::Cached {
  explicit Deciders(InputMask inputs) : mask(inputs) {}
  InputMask mask;
};

}  // namespace

Ref<Executable> Operators::compile(const lamina_operator& op, const lamina_call& call,
                                   InputMask constants) const try {
  return new Executable(operator_graph(op, call, constants), {}, engine_, Executable::Role::model);
} catch (const ModelError& error) {
  throw InputError(error.what());  // Here the graph is the caller's input.
}

/// The fewest of the offered inputs whose values make every shape known, or none if all of them do not.
InputMask Operators::find_deciders(const lamina_operator& op, const lamina_call& call,
                                   InputMask offered) const {
  const auto suffices = [&](InputMask constants) {
    return compile(op, call, constants)->follows_from_shapes();
  };
  if (suffices(0) || !suffices(offered)) return 0;
  InputMask needed = offered;
  for (size_t index = 0; index < call.input_count; ++index) {
    if (runtime::has_input(needed, index) && suffices(needed & ~runtime::mask_of(index)))
      needed &= ~runtime::mask_of(index);
  }
  return needed;
}

Ref<PreparedCall> Operators::prepare(const lamina_operator& op, const lamina_call& call) {
  runtime::Key key;
  runtime::add_settings(key, engine_);
  runtime::add_operator(key, op);
  runtime::add_call(key, call);

  InputMask deciding = 0;
  if (const InputMask offered = inputs_that_may_decide(call); offered != 0) {
    const size_t size = key.size();
    key.add(static_cast<int64_t>(offered));
    Ref<Deciders> known = deciders_.find<Deciders>(key);
    if (!known)
      deciders_.insert(key, known = new Deciders(find_deciders(op, call, offered)), sizeof(Deciders));
    deciding = known->mask;
    key.truncate(size);
    runtime::add_values(key, call, deciding);
  }
  if (Ref<PreparedCall> hit = engine_.cache.find<PreparedCall>(key)) return hit;

  const Ref<Executable> executable = compile(op, call, deciding);
  const std::vector<DType> converted = converted_types(operator_graph(op, call, 0));
  Ref<PreparedCall> prepared(
      new PreparedCall(*executable, call, {deciding, spreads_lists(op), true, converted}));
  engine_.cache.insert(key, prepared, prepared->bytes());
  return prepared;
}

}  // namespace lamina::api
