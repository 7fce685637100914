#include "k8s/runtime/protobuf.h"

#include <optional>
#include <string>
#include <vector>

#include "base/check.h"
#include "fuzz/targets.h"

namespace berth::fuzz {

void FuzzProtobuf(std::string_view input) {
  const std::vector<live::ProtobufEdit> edits = {{.outer = 1, .inner = 14, .values = {"first", "second"}},
                                                 {.outer = 3, .inner = 2}};
  const std::optional<std::string> edited = live::EditProtobuf(input, edits);
  if (!edited) return;
  Check(edited->contains(live::ProtobufField(14, "first") + live::ProtobufField(14, "second")), "an edit is made");
  Check(live::EditProtobuf(*edited, edits) == edited, "an edit made again changes nothing");
}

}  // namespace berth::fuzz
