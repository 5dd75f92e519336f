//===- Products.cpp - Matrix products -------------------------------------===//

#include "Converters.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// nn multiplies only matrices of floats.
static Tensor multiply(const Tensor &x, const Tensor &y) {
  if (x.isFloat())
    return matmul(x, y);
  if (y.rank() == 1)
    return (x * y).sum(-1).squeeze(-1);
  if (x.rank() == 1)
    return (x.unsqueeze(1) * y).sum(-2).squeeze(-2);
  return (x.unsqueeze(-1) * y.unsqueeze(-3)).sum(-2).squeeze(-2);
}

Tensor qopt::onnx::multiplyGeneral(Node &n, Tensor x, Tensor y,
                                   const Tensor &addend) {
  if (n.getFlag("transA") && x.rank() > 1)
    x = x.transpose();
  y.checkRank(2, 2);
  Tensor product = !n.getFlag("transB") ? multiply(x, y)
                   : x.isFloat()        ? linear(x, y)
                                        : multiply(x, y.transpose());
  auto scale = [](const Tensor &z, float factor) {
    return factor == 1 ? z : (z.toFloat() * factor).to(z.getType());
  };
  product = scale(product, n.getFloat("alpha", 1));
  float beta = n.getFloat("beta", 1);
  return addend && beta != 0
             ? (product + scale(addend, beta)).restate(product.sizes())
             : product;
}

static Tensor gemm(Node &n) {
  return multiplyGeneral(n, n.input(0), n.input(1), n.optional(2));
}

static Tensor fusedGemm(Node &n) {
  auto find = [&](StringRef name) {
    const auto *value = n.find<float>(name);
    return value ? std::optional(*value) : std::nullopt;
  };
  const auto *name = n.find<std::string>("activation");
  return name ? activate(gemm(n), *name, find("activation_alpha"),
                         find("activation_beta"))
              : gemm(n);
}

static Tensor fusedMatMul(Node &n) {
  auto read = [&](size_t index, StringRef batchFlag, StringRef flag) {
    Tensor x = n.input(index);
    x = n.getFlag(batchFlag) ? x.moveAxis(0, -2) : x;
    return n.getFlag(flag) && x.rank() > 1 ? x.transpose() : x;
  };
  Tensor x = read(0, "transBatchA", "transA");
  return matmul(x, read(1, "transBatchB", "transB")) * n.getFloat("alpha", 1);
}

static Tensor groupedMatMul(Node &n) {
  Tensor x = n.input(0), weights = n.input(1), groups = n.input(2);
  weights = n.getFlag("transB") ? weights.transpose() : weights;
  Tensor rows = x.unsqueeze(1).unsqueeze(1);
  Tensor result = matmul(rows, take(weights, groups)).squeeze(2);
  Tensor bias = n.optional(3);
  return bias ? result + take(bias, groups) : result;
}

//===----------------------------------------------------------------------===//
// Einsum
//===----------------------------------------------------------------------===//

namespace {
/// A tensor with a letter for each axis.
struct Term {
  /// Takes the diagonal of the axes that have one letter.
  void mergeRepeats();
  /// Sums over the axes whose letters are not in `kept`.
  void sumOut(StringRef kept);
  /// The axes in the order of `wanted`, which has all of their letters. A
  /// letter that the term lacks gets the size 1.
  Tensor arrange(StringRef wanted) const;

  Tensor x;
  std::string letters;
};
} // namespace

void Term::mergeRepeats() {
  for (size_t first = 0; first < letters.size();) {
    size_t second = letters.find(letters[first], first + 1);
    if (second == std::string::npos) {
      ++first;
      continue;
    }
    auto axis = static_cast<int64_t>(first);
    x = x.moveAxis(static_cast<int64_t>(second), axis + 1);
    x = x.restate(x.sizesWith(axis + 1, x.size(axis)));
    Tensor places = x.getBuilder().iota(x.size(axis));
    x = x.index({places, places}, axis);
    letters.erase(second, 1);
  }
}

void Term::sumOut(StringRef kept) {
  Axes axes;
  for (auto [axis, letter] : llvm::enumerate(letters))
    if (!kept.contains(letter))
      axes.push_back(static_cast<int64_t>(axis));
  x = x.sum(axes).squeeze(axes);
  llvm::erase_if(letters, [&](char letter) { return !kept.contains(letter); });
}

Tensor Term::arrange(StringRef wanted) const {
  Axes order;
  Sizes sizes;
  for (char letter : wanted) {
    size_t axis = letters.find(letter);
    if (axis != std::string::npos)
      order.push_back(static_cast<int64_t>(axis));
    sizes.push_back(axis == std::string::npos ? 1 : x.size(order.back()));
  }
  return x.permute(order).reshape(sizes);
}

/// The product, summed over the letters that are not `needed` later.
static Term contract(Term first, Term second, const std::string &needed) {
  first.sumOut(needed + second.letters);
  second.sumOut(needed + first.letters);
  std::string batch, rows, depth, columns;
  for (char letter : first.letters)
    (!llvm::is_contained(second.letters, letter) ? rows
     : llvm::is_contained(needed, letter)        ? batch
                                                 : depth) += letter;
  for (char letter : second.letters)
    if (!llvm::is_contained(first.letters, letter))
      columns += letter;
  std::string letters = batch + rows + columns;
  GraphBuilder &b = first.x.getBuilder();
  auto hasOneSize = [&](char letter) {
    auto sizeIn = [&](const Term &term) {
      return term.x.size(static_cast<int64_t>(term.letters.find(letter)));
    };
    return (sizeIn(first) == 1) == (sizeIn(second) == 1);
  };
  if (depth.empty() || !llvm::all_of(depth, hasOneSize) || b.hasFailed()) {
    Term whole{first.arrange(letters + depth) * second.arrange(letters + depth),
               letters + depth};
    whole.sumOut(letters);
    return whole;
  }

  Tensor x = first.arrange(batch + rows + depth);
  Tensor y = second.arrange(batch + depth + columns);
  auto at = static_cast<int64_t>(batch.size());
  int64_t rowsEnd = at + static_cast<int64_t>(rows.size());
  int64_t depthEnd = at + static_cast<int64_t>(depth.size());
  Tensor product = multiply(x.flatten(rowsEnd).flatten(at, rowsEnd),
                            y.flatten(depthEnd).flatten(at, depthEnd));
  Sizes sizes;
  for (int64_t axis : llvm::seq(rowsEnd))
    sizes.push_back((axis < at ? product : x).size(axis));
  for (int64_t axis : y.axesFrom(depthEnd))
    sizes.push_back(y.size(axis));
  return {product.reshape(sizes), letters};
}

/// Gives each axis under the ellipsis a letter, the last of `spare`.
static std::string spell(StringRef term, int64_t rank, StringRef spare) {
  auto [before, after] = term.split("...");
  int64_t count = rank - static_cast<int64_t>(before.size() + after.size());
  return (before +
          spare.take_back(term.contains("...") ? std::max<int64_t>(count, 0)
                                               : 0) +
          after)
      .str();
}

static Tensor einsum(Node &n) {
  constexpr StringLiteral spare = "!#$%&()*+/0123456789:;<=?@[]^_{}";
  const auto *text = n.find<std::string>("equation");
  std::string equation = text ? *text : "";
  llvm::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> parts;
  left.split(parts, ',');
  Tensors inputs = n.allInputs();
  auto isValid = [](StringRef part) {
    auto [before, after] = part.split("...");
    return llvm::all_of((before + after).str(), llvm::isAlpha);
  };
  bool fits = parts.size() == inputs.size() && llvm::all_of(parts, isValid) &&
              isValid(right);

  SmallVector<Term> terms;
  std::map<char, int> counts;
  for (auto [part, x] : llvm::zip(parts, inputs)) {
    terms.push_back({x, spell(part, x.rank(), spare)});
    fits &= terms.back().letters.size() == x.sizes().size();
    for (char letter : terms.back().letters)
      ++counts[letter];
  }
  auto width = llvm::count_if(spare, [&](char x) { return counts.count(x); });
  std::string result = spare.take_back(width).str();
  for (auto [letter, count] : counts)
    if (count == 1 && llvm::isAlpha(letter))
      result += letter;
  if (left.size() != equation.size())
    result =
        spell(right, width + static_cast<int64_t>(right.size()) - 3, spare);
  for (char letter : result)
    fits &= counts.count(letter) && llvm::count(result, letter) == 1;
  if (!n.b.check(fits, "the equation '{0}' does not fit its inputs", equation))
    return {};

  for (Term &term : terms)
    term.mergeRepeats();
  Term total = terms.front();
  for (size_t next = 1; next < terms.size() && !n.b.hasFailed(); ++next) {
    std::string needed = result;
    for (char letter : llvm::make_first_range(counts))
      if (llvm::any_of(llvm::drop_begin(terms, next + 1),
                       [&](const Term &term) {
                         return llvm::is_contained(term.letters, letter);
                       }))
        needed += letter;
    total = contract(total, terms[next], needed);
  }
  total.sumOut(result);
  return total.arrange(result);
}

ArrayRef<Converter> qopt::onnx::getProductConverters() {
  static const Converter all[] = {
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"GroupedMatMul", groupedMatMul, "stays in float"},
      {"MatMul", [](Node &n) { return multiply(n.input(0), n.input(1)); }},
      {"com.microsoft.FusedGemm", fusedGemm},
      {"com.microsoft.FusedMatMul", fusedMatMul},
  };
  return all;
}
