#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {

void register_all(Registry& /*registry*/) {}

}  // namespace lamina::ops::tensorflow
