//===- BindBuilder.cpp - Building a graph from Python ---------------------===//

#include "Bindings.h"

#include "qopt/Driver/Graph.h"
#include "qopt/Import/ModelBuilder.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/xxhash.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

using namespace mlir;
using namespace mlir::qopt;
using std::string;

namespace {
/// `_native.pyi` describes what Python passes. It names values by their number.
struct GraphBuilder : ModelBuilder {
  using Id = size_t;
  using Storage = std::tuple<string, int32_t, int32_t>;
  using AttributeValue =
      std::variant<bool, int64_t, float, std::vector<int64_t>,
                   std::vector<float>, string, Storage>;
  using Origin = std::tuple<string, string, string, string, unsigned>;
  using TypeValue = std::pair<std::optional<nb::list>, string>;

  explicit GraphBuilder(Graph &graph)
      : ModelBuilder(graph.getModule()), b(graph.getModule()) {}

  Id remember(Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

  std::vector<Id> remember(ValueRange some) {
    std::vector<Id> ids;
    for (Value value : some)
      ids.push_back(remember(value));
    return ids;
  }
  SmallVector<Value> lookUp(const std::vector<Id> &ids) const {
    return llvm::map_to_vector(ids, [&](Id id) { return values.at(id); });
  }

  AffineExpr toExpression(nb::handle tree);
  Type toType(const TypeValue &type);
  RankedTensorType toTensorType(const TypeValue &type) {
    return cast<RankedTensorType>(toType(type));
  }
  Attribute toAttribute(const AttributeValue &value);
  nn::OriginAttr toOrigin(const Origin &origin);

  Builder b;
  std::vector<Value> values;
};
} // namespace

AffineExpr GraphBuilder::toExpression(nb::handle tree) {
  if (!nb::isinstance<nb::tuple>(tree))
    return b.getAffineConstantExpr(nb::cast<int64_t>(tree));
  auto operation = nb::cast<string>(tree[0]);
  if (operation == "symbol")
    return b.getAffineSymbolExpr(nb::cast<unsigned>(tree[1]));
  AffineExprKind kind = llvm::StringSwitch<AffineExprKind>(operation)
                            .Case("add", AffineExprKind::Add)
                            .Case("mul", AffineExprKind::Mul)
                            .Case("floordiv", AffineExprKind::FloorDiv)
                            .Case("ceildiv", AffineExprKind::CeilDiv)
                            .Default(AffineExprKind::Mod);
  return getAffineBinaryOpExpr(kind, toExpression(tree[1]),
                               toExpression(tree[2]));
}

Type GraphBuilder::toType(const TypeValue &type) {
  const auto &[shape, name] = type;
  Type element = llvm::StringSwitch<Type>(name)
                     .Case("f32", b.getF32Type())
                     .Case("f64", b.getF64Type())
                     .Case("i8", b.getI8Type())
                     .Case("i16", b.getI16Type())
                     .Case("i32", b.getI32Type())
                     .Default(b.getI64Type());
  if (!shape)
    return element;
  Sizes sizes;
  for (nb::handle size : *shape)
    sizes.emplace_back(toExpression(size));
  if (!llvm::all_of(sizes, [](Size size) {
        return size.isKnown() && (!size.isStatic() || size.getDim() >= 0);
      }))
    throw Refusal("a size is negative, or overflows");
  return getTensorType(sizes, element);
}

Attribute GraphBuilder::toAttribute(const AttributeValue &value) {
  using quant_pattern::StorageKind;
  return std::visit(
      llvm::makeVisitor(
          [&](bool flag) -> Attribute {
            return flag ? b.getUnitAttr() : nullptr;
          },
          [&](int64_t x) -> Attribute { return b.getI64IntegerAttr(x); },
          [&](float x) -> Attribute { return b.getF32FloatAttr(x); },
          [&](const std::vector<int64_t> &list) -> Attribute {
            return b.getDenseI64ArrayAttr(list);
          },
          [&](const std::vector<float> &list) -> Attribute {
            return b.getDenseF32ArrayAttr(list);
          },
          [&](const string &text) -> Attribute {
            return b.getStringAttr(text);
          },
          [&](const Storage &storage) -> Attribute {
            Attribute attribute;
            check(captureDiagnostics(b.getContext(), [&] {
              const auto &[kind, min, max] = storage;
              attribute = quant_pattern::StorageAttr::getChecked(
                  [&] { return emitError(b.getUnknownLoc()); }, b.getContext(),
                  kind == "u8" ? StorageKind::U8 : StorageKind::I8, min, max);
              return success(attribute != nullptr);
            }));
            return attribute;
          }),
      value);
}

nn::OriginAttr GraphBuilder::toOrigin(const Origin &origin) {
  const auto &[layer, modulePath, moduleType, call, index] = origin;
  auto unlessEmpty = [&](StringRef text) {
    return text.empty() ? nullptr : b.getStringAttr(text);
  };
  return nn::OriginAttr::get(b.getContext(), b.getStringAttr(layer),
                             unlessEmpty(modulePath), unlessEmpty(moduleType),
                             unlessEmpty(call), index);
}

static ArrayRef<char> getBytes(const InputArray &array) {
  return {static_cast<const char *>(array.data()), array.nbytes()};
}

/// With `borrows`, the bytes are not copied.
static ElementsAttr toElements(RankedTensorType type, const InputArray &data,
                               bool borrows) {
  ArrayRef<char> bytes = getBytes(data);
  if (!type.hasStaticShape() ||
      static_cast<int64_t>(bytes.size()) !=
          type.getNumElements() * getElementSize(type.getElementType()))
    check(makeError("{0} bytes do not fill a {1}", bytes.size(), type));
  return borrows
             ? borrowElements(type, bytes, std::make_shared<InputArray>(data))
             : createElements(type, bytes);
}

static ModelBuilder::Bytes toBytes(const string &dtype) {
  return dtype == "bool"    ? ModelBuilder::Bytes::Booleans
         : dtype == "uint8" ? ModelBuilder::Bytes::Unsigned
                            : ModelBuilder::Bytes::Signed;
}

using Id = GraphBuilder::Id;
using TypeValue = GraphBuilder::TypeValue;

static void bindValues(nb::class_<GraphBuilder> &builder) {
  builder.def("add_input", [](GraphBuilder &self, const TypeValue &type,
                              const string &name, const string &dtype) {
    return self.remember(
        self.addInput(self.toTensorType(type), name, toBytes(dtype)));
  });
  builder.def("add_constant",
              [](GraphBuilder &self, const TypeValue &type,
                 const InputArray &data, const string &name, bool borrows) {
                return self.remember(self.addConstant(
                    toElements(self.toTensorType(type), data, borrows), name));
              });
  builder.def("copy_constant", [](GraphBuilder &self, Id constant) {
    return self.remember(self.copyConstant(self.values.at(constant)));
  });
  builder.def("add_integer", [](GraphBuilder &self, int64_t value) {
    return self.remember(self.addConstant(self.b.getI64IntegerAttr(value), ""));
  });
  builder.def("add_double", [](GraphBuilder &self, double value) {
    return self.remember(self.addConstant(self.b.getF64FloatAttr(value), ""));
  });
  builder.def("add_size", [](GraphBuilder &self, nb::handle tree) {
    Size size(self.toExpression(tree));
    if (!size.isKnown())
      throw Refusal("a size overflows");
    return self.remember(self.addSize(size));
  });
  builder.def("add_state", [](GraphBuilder &self, const TypeValue &given,
                              const InputArray &initial, const string &name) {
    RankedTensorType type = self.toTensorType(given);
    return self.remember(self.addState(
        initial.size() == 0 ? cast<ElementsAttr>(self.b.getZeroAttr(type))
                            : toElements(type, initial, /*borrows=*/false),
        name));
  });
  builder.def("set_owner", [](GraphBuilder &self, Id constant,
                              const GraphBuilder::Origin &owner) {
    return self.remember(
        self.setOwner(self.values.at(constant), self.toOrigin(owner)));
  });
}

static std::vector<Id>
addOp(GraphBuilder &self, const string &name, const std::vector<Id> &operands,
      const std::map<string, GraphBuilder::AttributeValue> &given,
      const std::vector<TypeValue> &types,
      const std::optional<GraphBuilder::Origin> &origin) {
  SmallVector<NamedAttribute> attributes;
  for (const auto &[key, value] : given)
    if (Attribute attribute = self.toAttribute(value))
      attributes.emplace_back(key, attribute);
  Operation *op = check(self.addOp(
      name, self.lookUp(operands), attributes,
      llvm::map_to_vector(
          types, [&](const TypeValue &type) { return self.toType(type); }),
      origin ? self.toOrigin(*origin) : nullptr));
  return self.remember(ValueRange(op->getResults()));
}

static void bindRegions(nb::class_<GraphBuilder> &builder) {
  using Ids = std::vector<Id>;
  builder.def("begin_if", [](GraphBuilder &self, Id condition,
                             const std::vector<TypeValue> &types) {
    self.beginIf(self.values.at(condition),
                 llvm::map_to_vector(types, [&](const TypeValue &type) {
                   return self.toType(type);
                 }));
  });
  builder.def("begin_for",
              [](GraphBuilder &self, nb::handle count, const Ids &carried) {
                return self.remember(self.beginFor(
                    Size(self.toExpression(count)), self.lookUp(carried)));
              });
  builder.def("begin_while", [](GraphBuilder &self, const Ids &carried) {
    return self.remember(self.beginWhile(self.lookUp(carried)));
  });
  builder.def("end_region", [](GraphBuilder &self, const Ids &results) {
    return self.remember(self.endRegion(self.lookUp(results)));
  });
}

static void bindOps(nb::class_<GraphBuilder> &builder) {
  builder.def("add_op", addOp, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
              nb::arg().none());
  builder.def("store_state",
              [](GraphBuilder &self, const string &name, Id value) {
                self.storeState(name, self.values.at(value));
              });
  builder.def("check_indices",
              [](GraphBuilder &self, const string &layer, Id indices, Id table,
                 size_t dim, bool wraps) {
                self.checkIndices(layer, self.values.at(indices),
                                  self.values.at(table), dim, wraps);
              });
  builder.def("check_holds", [](GraphBuilder &self, const string &layer,
                                Id truth, const string &message) {
    self.checkHolds(layer, self.values.at(truth), message);
  });
  builder.def("set_size", [](GraphBuilder &self, const string &layer,
                             unsigned symbol, Id count) {
    self.setSize(layer, symbol, self.values.at(count));
  });
  builder.def("claim_name", [](GraphBuilder &self, const string &wanted) {
    return self.claimName(wanted);
  });
}

static void bindModule(nb::class_<GraphBuilder> &builder) {
  builder.def("begin_entry",
              [](GraphBuilder &self, const string &name, bool isMarked) {
                self.beginEntry(name, isMarked);
              });
  using Symbol = std::tuple<string, int64_t, int64_t, int64_t, bool>;
  builder.def(
      "set_symbols", [](GraphBuilder &self, const std::vector<Symbol> &given) {
        SmallVector<nn::SymbolAttr> symbols;
        for (const auto &[name, min, max, example, fromData] : given)
          symbols.push_back(nn::SymbolAttr::get(self.b.getContext(),
                                                self.b.getStringAttr(name), min,
                                                max, example, fromData));
        self.setSymbols(symbols);
      });
  using Condition = std::tuple<nb::object, bool, string>;
  builder.def("set_conditions", [](GraphBuilder &self,
                                   const std::vector<Condition> &given) {
    SmallVector<ModelBuilder::Condition> conditions;
    for (const auto &[tree, isEquality, text] : given)
      conditions.push_back({self.toExpression(tree), isEquality, text});
    self.setConditions(conditions);
  });
  builder.def("set_source", [](GraphBuilder &self, const string &fingerprint) {
    self.setSource(fingerprint);
  });
  using Output = std::tuple<Id, string, string>;
  builder.def("finish", [](GraphBuilder &self, const std::vector<Output> &given,
                           const std::map<int64_t, Id> &changed) {
    SmallVector<ModelBuilder::Output> outputs;
    for (const auto &[id, name, dtype] : given)
      outputs.push_back({self.values.at(id), name, toBytes(dtype)});
    std::map<int64_t, Value> written;
    for (auto [input, id] : changed)
      written[input] = self.values.at(id);
    self.finish(outputs, written);
  });
}

void qopt::bindBuilder(nb::module_ &module) {
  nb::class_<GraphBuilder> builder(module, "GraphBuilder");
  builder.def(nb::init<Graph &>(), nb::keep_alive<1, 2>());
  bindModule(builder);
  bindValues(builder);
  bindOps(builder);
  bindRegions(builder);
  module.def("digest", [](const InputArray &data) {
    return llvm::xxh3_64bits(llvm::toStringRef(getBytes(data)));
  });
}
