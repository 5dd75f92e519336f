//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//

#include "Npy.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Permute.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::qopt;
namespace endian = llvm::support::endian;

static constexpr llvm::StringLiteral magic = "\x93NUMPY";
static constexpr char nativeOrder = llvm::sys::IsLittleEndianHost ? '<' : '>';

namespace {

struct Header {
  std::string dtype;
  int64_t elementSize = 0;
  bool swapsBytes = false;
  bool isFortranOrder = false;
  SmallVector<int64_t> shape;
};

} // namespace

/// The text after `key` in the header, which is a Python dictionary.
static StringRef findValue(StringRef header, StringRef key) {
  StringRef rest = header.split(key).second.ltrim("'\" ");
  return rest.consume_front(":") ? rest.ltrim() : StringRef();
}

static llvm::Error parseType(StringRef text, Header &header) {
  StringRef code = text.ltrim("'\"").take_until(
      [](char c) { return c == '\'' || c == '"'; });
  StringRef kind = code.size() < 3  ? ""
                   : code[1] == 'f' ? "float"
                   : code[1] == 'i' ? "int"
                   : code[1] == 'u' ? "uint"
                   : code[1] == 'b' ? "bool"
                                    : "";
  if (kind.empty() || code.drop_front(2).getAsInteger(10, header.elementSize) ||
      !llvm::is_contained({1, 2, 4, 8}, header.elementSize))
    return makeError("its elements are not plain integers or floats");
  header.dtype = kind == "bool" && header.elementSize == 1
                     ? kind.str()
                     : (kind + Twine(header.elementSize * 8)).str();
  header.swapsBytes =
      (code[0] == '<' || code[0] == '>') && code[0] != nativeOrder;
  return llvm::Error::success();
}

static llvm::Error parseShape(StringRef text, Header &header) {
  if (!text.consume_front("("))
    return makeError("its header has no shape");
  while (!(text = text.ltrim(", L")).starts_with(")"))
    if (text.consumeInteger(10, header.shape.emplace_back()) ||
        header.shape.back() < 0)
      return makeError("its header has a malformed shape");
  return llvm::Error::success();
}

/// Removes the header from the front of `file`.
static llvm::Expected<Header> consumeHeader(StringRef &file) {
  if (file.starts_with("PK"))
    return makeError("it is a zip archive, such as .npz or .pt; save each "
                     "array with numpy.save");
  if (!file.consume_front(magic) || file.size() < 6)
    return makeError("it is not a .npy file");
  int version = static_cast<uint8_t>(file[0]);
  if (version < 1 || version > 3)
    return makeError("it has the unknown .npy version {0}", version);
  size_t length = version == 1 ? endian::read16le(file.data() + 2)
                               : endian::read32le(file.data() + 2);
  file = file.drop_front(version == 1 ? 4 : 6);
  if (length > file.size())
    return makeError("it ends within its header");
  StringRef text = file.take_front(length);
  file = file.drop_front(length);

  Header header;
  StringRef order = findValue(text, "fortran_order");
  header.isFortranOrder = order.starts_with("True");
  if (!header.isFortranOrder && !order.starts_with("False"))
    return makeError("its header has no fortran_order");
  if (llvm::Error error = parseType(findValue(text, "descr"), header))
    return error;
  if (llvm::Error error = parseShape(findValue(text, "shape"), header))
    return error;
  return header;
}

static std::vector<char> narrowDoubles(ArrayRef<char> doubles) {
  std::vector<char> floats(doubles.size() / 2);
  for (size_t i = 0; i < floats.size(); i += sizeof(float)) {
    double wide;
    std::memcpy(&wide, &doubles[i * 2], sizeof(wide));
    auto narrow = static_cast<float>(wide);
    std::memcpy(&floats[i], &narrow, sizeof(narrow));
  }
  return floats;
}

static llvm::Expected<Array> parse(StringRef file, QoptType type) {
  llvm::Expected<Header> header = consumeHeader(file);
  if (!header)
    return header.takeError();
  bool narrows = header->dtype == "float64" && type == QoptFloat32;
  if (header->dtype != qoptTypeName(type) && !narrows)
    return makeError("it holds {0}, but the model takes {1}", header->dtype,
                     qoptTypeName(type));
  uint64_t size = header->elementSize;
  for (int64_t dim : header->shape)
    size = llvm::SaturatingMultiply<uint64_t>(size, dim);
  if (file.size() != size)
    return makeError("it has {0} bytes of data, but its shape needs {1}",
                     file.size(), size);

  Array array{type, ArrayRef(header->shape).vec(), {}};
  if (size == 0)
    return array;
  auto order = llvm::to_vector(llvm::seq<int64_t>(array.shape.size()));
  if (header->isFortranOrder) {
    std::reverse(order.begin(), order.end());
    std::reverse(header->shape.begin(), header->shape.end());
  }
  std::vector<char> data = permuteBytes(
      {file.begin(), file.end()}, header->elementSize, header->shape, order);
  if (header->swapsBytes)
    for (auto it = data.begin(); it != data.end(); it += header->elementSize)
      std::reverse(it, it + header->elementSize);
  array.data = narrows ? narrowDoubles(data) : std::move(data);
  return array;
}

llvm::Expected<Array> qopt::readNpy(StringRef path, QoptType type) {
  auto buffer = readFile(path);
  if (!buffer)
    return buffer.takeError();
  llvm::Expected<Array> data = parse((*buffer)->getBuffer(), type);
  if (!data)
    return makeError("cannot use '{0}': {1}", path,
                     llvm::toString(data.takeError()));
  return data;
}

llvm::Error qopt::writeNpy(StringRef path, const QoptTensor &tensor) {
  QoptTensor element{nullptr, tensor.type, 0, nullptr, nullptr};
  ArrayRef<char> data(static_cast<const char *>(tensor.data),
                      qoptByteSize(&tensor));
  std::string header;
  llvm::raw_string_ostream text(header);
  text << "{'descr': '" << nativeOrder << qoptTypeName(tensor.type)[0]
       << qoptByteSize(&element) << "', 'fortran_order': False, 'shape': (";
  for (int64_t size : ArrayRef(tensor.shape, tensor.rank))
    text << size << ", ";
  text << ")}";
  // The data start at a multiple of 64, after the version, length and newline.
  size_t used = magic.size() + 4 + header.size() + 1;
  text.indent(llvm::alignTo(used, 64) - used) << '\n';

  return writeFile(path, [&](raw_ostream &os) {
    std::array<char, 4> versionAndLength{1, 0};
    endian::write16le(&versionAndLength[2], header.size());
    os << magic << llvm::toStringRef(ArrayRef(versionAndLength)) << header
       << llvm::toStringRef(data);
    return llvm::Error::success();
  });
}
