#include "formats/Safetensors.h"
#include "TestPlan.h"

#include <unistd.h>

namespace sprun {
namespace {

using testing::ElementsAre;

class Safetensors : public testing::Test {
protected:
  void TearDown() override { remove(path); }

  void writeRaw(const std::string &header, size_t dataBytes) const {
    uint64_t size = header.size();
    writeFile(path, std::string(reinterpret_cast<char *>(&size), sizeof size) +
                        header + std::string(dataBytes, '\0'));
  }

  Path path = fmt::format("{}{}.safetensors", testing::TempDir(), ::getpid());
};

TEST_F(Safetensors, CopiesAnyTypeAndKeepsItAligned) {
  StoredTensor flags{"BOOL", {3}, "abc"}, count{"I64", {}, "12345678"};
  SafetensorsWriter writer(path, {TensorSpec::copyOf("flags", flags),
                                  TensorSpec::copyOf("count", count)});
  writer.copy(0, 0, 3);
  writer.copy(1, 0, 5);
  writer.copy(1, 5, 3);
  writer.commit();

  SafetensorsFile file(path);
  EXPECT_EQ(file.tensors().at("flags").bytes, "abc");
  const StoredTensor &copy = file.tensors().at("count");
  EXPECT_EQ(copy.dtype, "I64");
  EXPECT_EQ(copy.bytes, "12345678");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(copy.bytes.data()) % 8, 0U);
}

TEST_F(Safetensors, RoundsToNearestEvenAndReadsBack) {
  // Halfway between two bf16 values, then between two f16 values.
  const std::vector<float> values = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-11F};
  SafetensorsWriter writer(path, {{"bf16", StoredType::BF16, {3}},
                                  {"f16", StoredType::F16, {3}},
                                  {"f32", StoredType::F32, {3}}});
  for (size_t index = 0; index < 3; ++index) {
    writer.write(index, 1, std::span(values).subspan(1));
    writer.write(index, 0, std::span(values).first(1));
  }
  EXPECT_FALSE(exists(path));
  writer.commit();

  SafetensorsFile file(path);
  auto read = [&](const std::string &name) {
    std::vector<float> result(3);
    file.tensors().at(name).read(0, result);
    return result;
  };
  EXPECT_THAT(read("bf16"), ElementsAre(1, 1 + 0x1p-6F, 1));
  EXPECT_THAT(read("f16"), ElementsAre(values[0], values[1], 1));
  EXPECT_EQ(read("f32"), values);
}

TEST_F(Safetensors, RefusesMalformedHeaders) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"dtype":"F32","shape":[3],"data_offsets":[0,12]})", "cut short"},
      {R"({"dtype":"F32","shape":[3],"data_offsets":[0,8]})", "another size"},
      {R"({"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]})",
       "another size"},
      {R"({"dtype":"F32","shape":[-2],"data_offsets":[0,8]})", "malformed"},
      {R"({"dtype":"F32","shape":[0],"data_offsets":[8,0]})", "malformed"},
      {R"({"shape":[2],"data_offsets":[0,8]})", "malformed"},
      {R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]},)"
       R"("x":{"dtype":"F32","shape":[1],"data_offsets":[4,8]})",
       "x overlaps another"},
      {"7", "malformed"},
      {"{", "not valid JSON"}};
  for (const auto &[entry, message] : cases) {
    writeRaw(R"({"w":)" + entry + "}", 8);
    EXPECT_THAT([&] { SafetensorsFile file(path); }, refusesWith(message));
  }
}

} // namespace
} // namespace sprun
