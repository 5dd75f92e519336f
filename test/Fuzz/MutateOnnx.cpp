//===- MutateOnnx.cpp - Change a field of an ONNX file --------------------===//
//
// Most changes to the bytes would only break the encoding.
//
//===----------------------------------------------------------------------===//

#include "onnx/onnx_pb.h"

#include <random>

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

namespace {
class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  size_t choose(size_t count) { return random() % count; }
  void mutate(onnx::ModelProto &model);

private:
  struct Field {
    Message *message;
    const FieldDescriptor *descriptor;
  };

  void collect(Message &message);
  int64_t chooseInteger();
  void append(Field field);
  void set(Field field);

  std::minstd_rand random;
  std::vector<Field> fields;
  std::vector<std::string> texts;
};
} // namespace

void Mutator::collect(Message &message) {
  const auto *access = message.GetReflection();
  std::vector<const FieldDescriptor *> present;
  access->ListFields(message, &present);
  for (const FieldDescriptor *field : present) {
    fields.push_back({&message, field});
    bool isList = field->is_repeated();
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING)
      texts.push_back(isList ? access->GetRepeatedString(message, field, 0)
                             : access->GetString(message, field));
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE)
      continue;
    if (!isList)
      collect(*access->MutableMessage(&message, field));
    for (int i = 0; isList && i < access->FieldSize(message, field); ++i)
      collect(*access->MutableRepeatedMessage(&message, field, i));
  }
}

int64_t Mutator::chooseInteger() {
  constexpr int64_t extremes[] = {1000,      65536,     INT32_MAX,
                                  INT32_MIN, INT64_MAX, INT64_MIN};
  return choose(4) == 0 ? extremes[choose(std::size(extremes))]
                        : static_cast<int64_t>(choose(11)) - 3;
}

void Mutator::append(Field field) {
  auto [message, list] = field;
  const auto *access = message->GetReflection();
  if (list->cpp_type() == FieldDescriptor::CPPTYPE_INT64)
    access->AddInt64(message, list, chooseInteger());
  else if (list->cpp_type() == FieldDescriptor::CPPTYPE_STRING)
    access->AddString(message, list, texts[choose(texts.size())]);
  else if (list->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE)
    access->AddMessage(message, list)
        ->CopyFrom(access->GetRepeatedMessage(*message, list, 0));
}

void Mutator::set(Field field) {
  auto [message, single] = field;
  const auto *access = message->GetReflection();
  int64_t number = chooseInteger();
  if (single->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    access->SetInt64(message, single, number);
  } else if (single->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    access->SetInt32(message, single, static_cast<int32_t>(choose(27)));
  } else if (single->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
    access->SetFloat(message, single, static_cast<float>(number) / 2);
  } else if (single->name() == "raw_data") {
    std::string bytes = access->GetString(*message, single);
    if (size_t count = bytes.size() / sizeof(number))
      std::memcpy(&bytes[choose(count) * sizeof(number)], &number,
                  sizeof(number));
    access->SetString(message, single, bytes);
  } else if (single->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    access->SetString(message, single, texts[choose(texts.size())]);
  } else {
    access->ClearField(message, single);
  }
}

void Mutator::mutate(onnx::ModelProto &model) {
  collect(model);
  // A name that changes mostly just dangles.
  auto isText = [](Field field) {
    return field.descriptor->type() == FieldDescriptor::TYPE_STRING ||
           (field.descriptor->message_type() &&
            !field.descriptor->is_repeated());
  };
  Field field = fields[choose(fields.size())];
  for (int tries = 0; tries < 4 && isText(field); ++tries)
    field = fields[choose(fields.size())];
  auto [message, list] = field;
  if (!list->is_repeated())
    return set(field);
  const auto *access = message->GetReflection();
  int count = access->FieldSize(*message, list);
  size_t change = choose(3);
  if (change != 0)
    append(field);
  access->SwapElements(message, list, static_cast<int>(choose(count)),
                       access->FieldSize(*message, list) - 1);
  if (change != 1)
    access->RemoveLast(message, list);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.choose(8) == 0 ||
      !model.ParseFromArray(data, static_cast<int>(size)) || !model.has_graph())
    return LLVMFuzzerMutate(data, size, maxSize);
  mutator.mutate(model);
  return model.SerializeToArray(data, static_cast<int>(maxSize))
             ? model.ByteSizeLong()
             : size;
}
