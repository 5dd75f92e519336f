//===- Graph.cpp - A model that Python builds and transforms --------------===//

#include "Graph.h"

#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"

#include "qopt/InitAll.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::qopt;

using BlobMap = llvm::StringMap<DialectResourceBlobManager::BlobEntry>;

static DialectResourceBlobManager &getBlobs(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context)
      .getBlobManager();
}

Graph::Graph(const Graph &other)
    : context(other.context), module(other.module.get().clone()),
      builder(context.get()), report(other.report) {
  getBlobs(context.get()).getBlobMap([&](const BlobMap &blobs) {
    inheritedBlobs.insert_range(blobs.keys());
  });
}

void Graph::freeNewConstants() {
  SmallVector<StringRef> fresh;
  getBlobs(context.get()).getBlobMap([&](const BlobMap &blobs) {
    llvm::copy_if(blobs.keys(), std::back_inserter(fresh), [&](StringRef name) {
      return !inheritedBlobs.contains(name);
    });
  });
  for (StringRef name : fresh)
    getBlobs(context.get()).update(name, AsmResourceBlob());
}

Graph::Graph()
    : context(std::make_shared<MLIRContext>(MLIRContext::Threading::DISABLED)),
      builder(context.get()) {
  DialectRegistry registry;
  registerUpstreamDialects(registry);
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  context->loadDialect<arith::ArithDialect, func::FuncDialect,
                       ml_program::MLProgramDialect, nn::NNDialect>();
  context->printOpOnDiagnostic(false);

  module = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToStart(module->getBody());
  auto main = func::FuncOp::create(builder, builder.getUnknownLoc(), "main",
                                   builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(main.addEntryBlock());
}

Graph::ValueId Graph::remember(Value value) {
  values.push_back(value);
  return values.size() - 1;
}

SmallVector<Value> Graph::lookUp(ArrayRef<ValueId> ids) const {
  return llvm::map_to_vector(ids, [&](ValueId id) { return values.at(id); });
}

Location Graph::getLocation(StringRef name) {
  return NameLoc::get(builder.getStringAttr(name));
}

llvm::Expected<RankedTensorType> Graph::getType(StringRef text) {
  RankedTensorType &type = types[text];
  if (type)
    return type;
  auto parsed =
      dyn_cast_if_present<RankedTensorType>(parseType(text, context.get()));
  if (!parsed || !getElementSize(parsed.getElementType()) ||
      !hasKnownSizes(parsed))
    return makeError("'{0}' is no type of a tensor", text);
  return type = withSizes(parsed, getSizes(parsed));
}

void Graph::setSymbols(ArrayRef<Symbol> symbols) {
  auto *dialect = context->getLoadedDialect<nn::NNDialect>();
  SmallVector<Attribute> list;
  for (const auto &[name, min, max, example] : symbols)
    list.push_back(nn::SymbolAttr::get(
        context.get(), builder.getStringAttr(name), min, max, example));
  dialect->getSymbolsAttrHelper().setAttr(*module, builder.getArrayAttr(list));
}

llvm::Error Graph::setConditions(StringRef conditions,
                                 ArrayRef<std::string> texts) {
  auto *dialect = context->getLoadedDialect<nn::NNDialect>();
  auto set = dyn_cast_if_present<IntegerSetAttr>(
      parseAttribute(conditions, context.get()));
  if (!set)
    return makeError("'{0}' is no affine set", conditions);
  dialect->getConditionsAttrHelper().setAttr(*module, set);
  dialect->getConditionTextsAttrHelper().setAttr(
      *module, builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(texts)));
  return llvm::Error::success();
}

DictionaryAttr Graph::describeTensor(StringRef name, bool isBoolean) {
  NamedAttrList attributes;
  if (!name.empty())
    attributes.set(nn::NNDialect::NameAttrHelper::getNameStr(),
                   builder.getStringAttr(name));
  if (isBoolean)
    attributes.set(nn::NNDialect::BooleanAttrHelper::getNameStr(),
                   builder.getUnitAttr());
  return attributes.getDictionary(context.get());
}

Graph::ValueId Graph::addInput(RankedTensorType type, StringRef name,
                               bool isBoolean) {
  inputAttributes.push_back(describeTensor(name, isBoolean));
  return remember(builder.getBlock()->addArgument(type, getLocation(name)));
}

static llvm::Error checkFills(RankedTensorType type, ArrayRef<char> bytes) {
  if (type.hasStaticShape() &&
      static_cast<int64_t>(bytes.size()) ==
          type.getNumElements() * getElementSize(type.getElementType()))
    return llvm::Error::success();
  return makeError("{0} bytes do not fill a {1}", bytes.size(), type);
}

llvm::Expected<Graph::ValueId> Graph::addConstant(RankedTensorType type,
                                                  ArrayRef<char> bytes,
                                                  StringRef name,
                                                  std::shared_ptr<void> owner) {
  if (llvm::Error error = checkFills(type, bytes))
    return error;
  return remember(
      createConstant(builder, getLocation(name),
                     owner ? borrowElements(type, bytes, std::move(owner))
                           : createElements(type, bytes)));
}

llvm::Expected<Graph::ValueId>
Graph::addState(RankedTensorType type, ArrayRef<char> initial, StringRef name) {
  if (llvm::Error error =
          initial.empty() ? llvm::Error::success() : checkFills(type, initial))
    return error;
  OpBuilder outside(builder.getBlock()->getParentOp());
  ml_program::GlobalOp::create(
      outside, getLocation(name), ("state." + name).str(), type,
      /*is_mutable=*/true,
      initial.empty() ? Attribute(builder.getZeroAttr(type))
                      : createElements(type, initial),
      builder.getStringAttr("private"));
  return remember(ml_program::GlobalLoadOp::create(
      builder, getLocation(name), type,
      SymbolRefAttr::get(context.get(), ("state." + name).str())));
}

void Graph::storeState(StringRef name, ValueId value) {
  ml_program::GlobalStoreOp::create(
      builder, getLocation(name),
      SymbolRefAttr::get(context.get(), ("state." + name).str()),
      values.at(value));
}

static Attribute toAttribute(Builder &builder,
                             const Graph::AttributeValue &value) {
  if (const auto *flag = std::get_if<bool>(&value))
    return *flag ? builder.getUnitAttr() : nullptr;
  if (const auto *integer = std::get_if<int64_t>(&value))
    return builder.getI64IntegerAttr(*integer);
  if (const auto *real = std::get_if<float>(&value))
    return builder.getF32FloatAttr(*real);
  if (const auto *reals = std::get_if<std::vector<float>>(&value))
    return builder.getDenseF32ArrayAttr(*reals);
  return builder.getDenseI64ArrayAttr(std::get<std::vector<int64_t>>(value));
}

nn::OriginAttr Graph::getOrigin(const Origin &origin) {
  const auto &[layer, modulePath, moduleType, call, index] = origin;
  auto unlessEmpty = [&](StringRef text) {
    return text.empty() ? nullptr : builder.getStringAttr(text);
  };
  return nn::OriginAttr::get(context.get(), builder.getStringAttr(layer),
                             unlessEmpty(modulePath), unlessEmpty(moduleType),
                             unlessEmpty(call), index);
}

llvm::Expected<Graph::ValueId>
Graph::addOp(StringRef name, ArrayRef<ValueId> operands,
             const std::map<std::string, AttributeValue> &attributes,
             RankedTensorType type, const Origin &origin) {
  OperationState state(getLocation(std::get<0>(origin)), name, lookUp(operands),
                       type);
  state.addAttribute("origin", getOrigin(origin));
  for (const auto &[key, value] : attributes)
    if (Attribute attribute = toAttribute(builder, value))
      state.addAttribute(key, attribute);

  Operation *op = builder.create(state);
  if (llvm::Error error = captureDiagnostics(context.get(), [&] {
        return verify(op, /*verifyRecursively=*/false);
      })) {
    op->erase();
    return error;
  }
  return remember(op->getResult(0));
}

llvm::Expected<Graph::ValueId>
Graph::addFunction(StringRef text, ArrayRef<ValueId> operands,
                   const std::optional<Origin> &origin) {
  OwningOpRef<ModuleOp> parsed;
  if (llvm::Error error = captureDiagnostics(context.get(), [&] {
        parsed = parseSourceString<ModuleOp>(text, context.get());
        return success(static_cast<bool>(parsed));
      }))
    return error;
  Location loc =
      origin ? getLocation(std::get<0>(*origin)) : builder.getUnknownLoc();
  parsed->walk([&](Block *block) {
    for (BlockArgument argument : block->getArguments())
      argument.setLoc(loc);
    for (Operation &op : *block)
      op.setLoc(loc);
  });

  Block &body = cast<func::FuncOp>(parsed->getBody()->front()).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), lookUp(operands));
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  Value result = mapping.lookup(body.getTerminator()->getOperand(0));
  if (origin)
    nn::setOrigin(result.getDefiningOp(), getOrigin(*origin));
  // Further results take the next ids.
  ValueId first = remember(result);
  for (Value other : body.getTerminator()->getOperands().drop_front())
    remember(mapping.lookup(other));
  return first;
}

Graph::ValueId Graph::setOwner(ValueId constant, const Origin &origin) {
  if (!matchConstant(values.at(constant)))
    return constant;
  Operation *copy = builder.clone(*values[constant].getDefiningOp());
  nn::setOrigin(copy, getOrigin(origin));
  return remember(copy->getResult(0));
}

void Graph::checkIndices(StringRef layer, ValueId indices, ValueId table,
                         size_t dim, bool wraps) {
  Location loc = getLocation(layer);
  Sizes sizes = getSizes(values.at(table));
  nn::CheckIndicesOp::create(
      builder, loc, layer, values.at(indices),
      nn::createSize(builder, loc, dim < sizes.size() ? sizes[dim] : 1), wraps);
}

void Graph::checkHolds(StringRef layer, ValueId truth, StringRef message) {
  nn::CheckRangeOp::create(builder, getLocation(layer), layer, values.at(truth),
                           APFloat(1.0f), APFloat(1.0f),
                           builder.getStringAttr(message));
}

void Graph::finish(ArrayRef<ValueId> results, ArrayRef<std::string> resultNames,
                   const std::vector<bool> &areBoolean,
                   const std::map<int64_t, ValueId> &written) {
  Block *body = builder.getBlock();
  SmallVector<ValueId> all(results);
  llvm::append_range(all, llvm::make_second_range(written));
  auto returned =
      func::ReturnOp::create(builder, builder.getUnknownLoc(), lookUp(all));
  returned.getParentOp().setType(builder.getFunctionType(
      body->getArgumentTypes(), returned.getOperandTypes()));
  returned.getParentOp().setAllArgAttrs(inputAttributes);
  for (auto [index, name] : llvm::enumerate(resultNames))
    returned.getParentOp().setResultAttrs(
        index, describeTensor(name, areBoolean.at(index)));
  for (auto [index, input] : llvm::enumerate(llvm::make_first_range(written)))
    returned.getParentOp().setResultAttr(
        results.size() + index,
        nn::NNDialect::WrittenInputAttrHelper::getNameStr(),
        builder.getI64IntegerAttr(input));
  values.clear();
}

llvm::Error Graph::prepare(const Config &config, const Backend &backend) {
  return report.record(*context, [&] {
    return runPasses(*module, [&](OpPassManager &pm) {
      pm.addPass(quant_pattern::createQuantPrepare(config, backend));
    });
  });
}

llvm::Expected<std::unique_ptr<Graph>>
Graph::convert(const Statistics *statistics, const Config *config, bool guard,
               bool refine) {
  std::unique_ptr<Graph> exact;
  quant_pattern::QuantConvertOptions options;
  options.guard = guard;
  options.refine = refine;
  auto keepExact = [&](ModuleOp) { exact = std::make_unique<Graph>(*this); };
  if (llvm::Error error = report.record(*context, [&] {
        return runPasses(*module, [&](OpPassManager &pm) {
          pm.addPass(quant_pattern::createQuantConvert(
              options, {statistics, config, keepExact}));
        });
      }))
    return error;
  return exact;
}

llvm::Error Graph::partition(const xnn::XNNPartitionOptions &options) {
  return report.record(*context, [&] {
    return runPasses(*module, [&](OpPassManager &pm) {
      pm.addPass(xnn::createXNNPartition(options));
    });
  });
}

llvm::Error Graph::save(StringRef path, bool asBytecode) {
  return writeFile(path, [&](raw_ostream &os) {
    return captureDiagnostics(context.get(), [&] {
      if (asBytecode)
        return writeBytecodeToFile(*module, os);
      module->print(os);
      return success();
    });
  });
}
