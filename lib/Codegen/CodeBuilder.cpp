#include "CodeBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace spcc::codegen {

static Type withLanes(Type element, int64_t lanes) {
  return lanes > 0 ? VectorType::get(lanes, element) : element;
}

static int64_t countLanes(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 0;
}

Value CodeBuilder::index(int64_t number) {
  return arith::ConstantOp::create(*this, getI64IntegerAttr(number));
}

Value CodeBuilder::add(Value a, Value b) {
  return createOrFold<arith::AddIOp>(a, b);
}

Value CodeBuilder::multiply(Value a, int64_t b) {
  return createOrFold<arith::MulIOp>(a, index(b));
}

Value CodeBuilder::divide(Value a, int64_t b) {
  return createOrFold<arith::DivUIOp>(a, index(b));
}

Value CodeBuilder::remainder(Value a, int64_t b) {
  return createOrFold<arith::RemUIOp>(a, index(b));
}

Value CodeBuilder::isBelow(Value a, int64_t b) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, a, index(b));
}

Values CodeBuilder::loop(Value begin, Value end, const Values &initial,
                         function_ref<Values(Value, const Values &)> body) {
  return scf::ForOp::create(
             *this, getLoc(), begin, end, index(1), initial,
             [&](OpBuilder &, Location, Value step, ValueRange carried) {
               scf::YieldOp::create(*this, body(step, Values(carried)));
             })
      .getResults();
}

Values CodeBuilder::when(Value condition, const Values &otherwise,
                         function_ref<Values()> body) {
  if (!condition)
    return body();
  return scf::IfOp::create(
             *this, getLoc(), condition,
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, body());
             },
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, otherwise);
             })
      .getResults();
}

Address CodeBuilder::advance(const Address &address, Value index,
                             int64_t stride) {
  if (stride == 0)
    return address;
  int64_t bytes = address.element.getIntOrFloatBitWidth() / 8;
  // LLVM has no type for FP8.
  Type element = bytes == 1 ? getI8Type() : address.element;
  return {LLVM::GEPOp::create(*this, address.pointer.getType(), element,
                              address.pointer,
                              ValueRange(multiply(index, stride))),
          address.element, std::gcd(address.alignment, stride * bytes)};
}

Value CodeBuilder::fromBf16(Value narrow) {
  int64_t lanes = countLanes(narrow);
  Type type = withLanes(getF32Type(), lanes);
  if (isGpu)
    return arith::ExtFOp::create(*this, type, narrow);
  Value bits =
      arith::ExtUIOp::create(*this, withLanes(getI32Type(), lanes), narrow);
  bits = arith::ShLIOp::create(*this, bits, integer(16, lanes));
  return arith::BitcastOp::create(*this, type, bits);
}

Value CodeBuilder::toBf16(Value wide) {
  int64_t lanes = countLanes(wide);
  if (isGpu)
    return arith::TruncFOp::create(*this, withLanes(getBF16Type(), lanes),
                                   wide);
  auto upperHalf = [&](Value bits) -> Value {
    return arith::ShRUIOp::create(*this, bits, integer(16, lanes));
  };
  // To the nearest, and from a tie to the even one. A NaN would carry over.
  Value bits =
      arith::BitcastOp::create(*this, withLanes(getI32Type(), lanes), wide);
  Value odd = arith::AndIOp::create(*this, upperHalf(bits), integer(1, lanes));
  bits = add(bits, add(odd, integer(0x7FFF, lanes)));
  Value isNan =
      arith::CmpFOp::create(*this, arith::CmpFPredicate::UNO, wide, wide);
  bits = arith::SelectOp::create(*this, isNan, integer(-1, lanes), bits);
  return arith::TruncIOp::create(*this, withLanes(getI16Type(), lanes),
                                 upperHalf(bits));
}

/// As Fp8E4M3::nearest, for values that are within its range or NaN.
Value CodeBuilder::toFp8OnCpu(Value wide) {
  int64_t lanes = countLanes(wide);
  Type integers = withLanes(getI32Type(), lanes);
  auto mask = [&](Value bits, int32_t ones) -> Value {
    return arith::AndIOp::create(*this, bits, integer(ones, lanes));
  };
  auto shift = [&](Value bits, int32_t count) -> Value {
    return arith::ShRUIOp::create(*this, bits, integer(count, lanes));
  };
  Value bits = arith::BitcastOp::create(*this, integers, wide);
  Value size = mask(bits, INT32_MAX);
  auto isBelowBits = [&](int32_t bound) -> Value {
    return arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, size,
                                 integer(bound, lanes));
  };
  Value rebiased = add(size, integer(0x7FFFF - ((127 - 7) << 23), lanes));
  Value normal = shift(add(rebiased, mask(shift(size, 20), 1)), 20);
  // The last place of 2^14 is 2^-9, which is the subnormals' step.
  Value counted = arith::AddFOp::create(
      *this, arith::BitcastOp::create(*this, wide.getType(), size),
      constant(0x1p14, lanes));
  Value code = arith::SelectOp::create(
      *this, isBelowBits((127 - 6) << 23),
      arith::BitcastOp::create(*this, integers, counted), normal);
  code = arith::SelectOp::create(*this, isBelowBits(0xFF << 23), code,
                                 integer(0x7F, lanes));
  return arith::TruncIOp::create(
      *this, withLanes(getI8Type(), lanes),
      arith::OrIOp::create(*this, code, mask(shift(bits, 24), 0x80)));
}

/// For an even number of lanes. The codes come two to an i16.
Value CodeBuilder::toFp8OnGpu(Value wide) {
  int64_t pairs = countLanes(wide) / 2;
  auto take = [&](int64_t lane) -> Value {
    return LLVM::ExtractElementOp::create(*this, wide, index(lane));
  };
  Value codes = LLVM::PoisonOp::create(*this, withLanes(getI16Type(), pairs));
  for (int64_t pair = 0; pair < pairs; ++pair) {
    Value both = call("llvm.nvvm.ff.to.e4m3x2.rn", getI16Type(),
                      {take(2 * pair + 1), take(2 * pair)});
    codes = LLVM::InsertElementOp::create(*this, codes, both, index(pair));
  }
  return codes;
}

Value CodeBuilder::load(const Address &address, int64_t lanes) {
  bool isBf16 = address.element.isBF16();
  Type element = isBf16 && !isGpu ? getI16Type() : address.element;
  Value stored = LLVM::LoadOp::create(*this, withLanes(element, lanes),
                                      address.pointer, address.alignment);
  if (isBf16)
    return fromBf16(stored);
  if (element.isF32())
    return stored;
  return arith::SIToFPOp::create(*this, withLanes(getF32Type(), lanes), stored);
}

void CodeBuilder::prefetchPast(const Address &address) {
  constexpr int64_t bytesAhead = 1024;
  Address ahead =
      advance({address.pointer, getI8Type(), 1}, index(1), bytesAhead);
  LLVM::Prefetch::create(*this, ahead.pointer, /*rw=*/0, /*hint=*/3,
                         /*cache=*/1);
}

void CodeBuilder::store(Value value, const Address &address) {
  // LLVM 21 splits a misaligned store that rounds to bf16 wrongly: it writes
  // pieces of the f32s.
  if (int64_t lanes = countLanes(value);
      isGpu && address.element.isBF16() && address.alignment < 2 * lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane)
      store(LLVM::ExtractElementOp::create(*this, value, index(lane)),
            advance(address, index(lane), 1));
    return;
  }
  if (address.element.isBF16())
    value = toBf16(value);
  else if (isa<Float8E4M3FNType>(address.element))
    value = isGpu ? toFp8OnGpu(value) : toFp8OnCpu(value);
  LLVM::StoreOp::create(*this, value, address.pointer, address.alignment);
}

Address CodeBuilder::reserve(int64_t count) {
  constexpr unsigned cacheLine = 64;
  return {LLVM::AllocaOp::create(*this, getType<LLVM::LLVMPointerType>(),
                                 getF32Type(), index(count), cacheLine),
          getF32Type(), cacheLine};
}

Value CodeBuilder::constant(float number, int64_t lanes) {
  return splat(arith::ConstantOp::create(*this, getF32FloatAttr(number)),
               lanes);
}

Value CodeBuilder::integer(int32_t number, int64_t lanes) {
  return splat(arith::ConstantOp::create(*this, getI32IntegerAttr(number)),
               lanes);
}

Value CodeBuilder::splat(Value scalar, int64_t lanes) {
  if (lanes == 0)
    return scalar;
  Type type = withLanes(scalar.getType(), lanes);
  if (auto known = scalar.getDefiningOp<arith::ConstantOp>())
    return arith::ConstantOp::create(
        *this, DenseElementsAttr::get(cast<VectorType>(type),
                                      Attribute(known.getValue())));
  Value first = LLVM::InsertElementOp::create(
      *this, LLVM::PoisonOp::create(*this, type), scalar, index(0));
  return LLVM::ShuffleVectorOp::create(*this, first, first,
                                       SmallVector<int32_t>(lanes, 0));
}

Value CodeBuilder::widen(Operation *op, const Values &operands, int64_t lanes) {
  if (isa<arith::TruncFOp>(op))
    return toBf16(operands[0]);
  if (isa<arith::ExtFOp>(op))
    return fromBf16(operands[0]);
  Operation *copy = clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(withLanes(result.getType(), lanes));
  return result;
}

Value CodeBuilder::pad(Value vector, float filler, int64_t lanes) {
  auto count = static_cast<int32_t>(countLanes(vector));
  if (count == lanes)
    return vector;
  SmallVector<int32_t> picks(lanes, count);
  std::iota(picks.begin(), picks.begin() + count, 0);
  return LLVM::ShuffleVectorOp::create(*this, vector, constant(filler, count),
                                       picks);
}

Value CodeBuilder::combine(graph::Reduction kind, Value a, Value b) {
  if (kind == graph::Reduction::Max)
    return arith::MaximumFOp::create(*this, a, b);
  return arith::AddFOp::create(*this, a, b);
}

Value CodeBuilder::combineLanes(graph::Reduction kind, Value vector) {
  for (auto half = static_cast<int32_t>(countLanes(vector) / 2); half > 0;
       half /= 2) {
    auto take = [&](int32_t first) {
      return LLVM::ShuffleVectorOp::create(
          *this, vector, vector, to_vector(llvm::seq(first, first + half)));
    };
    Value low = take(0), high = take(half);
    vector = combine(kind, low, high);
  }
  return LLVM::ExtractElementOp::create(*this, vector, index(0));
}

Value CodeBuilder::call(StringRef name, Type result, const Values &operands) {
  auto op =
      result
          ? LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                          operands)
          : LLVM::CallIntrinsicOp::create(*this, getStringAttr(name), operands);
  return op.getResults();
}

} // namespace spcc::codegen
