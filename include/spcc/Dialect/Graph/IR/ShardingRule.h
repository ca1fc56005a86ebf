// How an op's dimensions relate, in a notation like einsum's.

#ifndef SPCC_DIALECT_GRAPH_IR_SHARDINGRULE_H
#define SPCC_DIALECT_GRAPH_IR_SHARDINGRULE_H

#include "spcc/Dialect/Graph/IR/Sharding.h"

#include "llvm/ADT/DenseMap.h"

namespace spcc::graph {

/// The mesh axes on each factor of a rule.
using FactorAxes = llvm::SmallDenseMap<char, Axes, 16>;

/// A rule has a term for each operand and each result: `bsi,oi->bso+i`.
///
///  - A letter is a factor. Dimensions with one letter are split alike.
///  - A capital letter is a factor that a rank needs whole.
///  - Dimensions with one letter have one extent, unless different numbers
///    follow the letter: `h0` and `h1`.
///  - After `+` come the factors that a result sums over. It is a partial sum
///    over their axes.
///  - `b` is the rows of the batch.
struct ShardingRule {
  struct Dim {
    char factor;
    unsigned extent;
  };
  struct Term {
    llvm::SmallVector<Dim, 4> dims;
    llvm::SmallVector<char, 4> summed;

    Sharding getSharding(const FactorAxes &axes) const;
    /// Whether the tensor has a value for each token.
    bool isPerToken() const { return !dims.empty() && dims[0].factor == 'b'; }
  };

  ShardingRule(const llvm::Twine &spec);
  ShardingRule(const char *spec) : ShardingRule(llvm::Twine(spec)) {}
  ShardingRule(const std::string &spec) : ShardingRule(llvm::Twine(spec)) {}

  /// Whether `factor` may be cut into this many blocks.
  bool allows(char factor, int64_t blocks) const;

  llvm::SmallVector<Term> operands;
  llvm::SmallVector<Term> results;
  /// Factors that are cut only between groups, and how many groups they have.
  llvm::SmallDenseMap<char, int64_t, 2> groups;
  /// The op is a sum of its operands, so it can add partial sums.
  bool isSum = false;
  /// A factor that may be split by axes of the tokens, because the op sends
  /// each token to all ranks along them. Nothing split by it is partial over
  /// those.
  char visited = 0;
};

/// Checks the ranks, extents and shardings of `op` against `rule`.
mlir::LogicalResult verifyRule(mlir::Operation *op, const ShardingRule &rule);

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_SHARDINGRULE_H
