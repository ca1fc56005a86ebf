// The ops that say any mathematics on a token's features. They have no kernels
// of their own: the compiler generates those.

def Graph_Features : TensorRankOf<[F32, BF16], [1, 2, 3, 4]>;
def Graph_MapOperand : AnyTypeOf<[Graph_Features, Graph_Ids]>;

class Graph_PrimitiveOp<string mnemonic, list<Trait> traits = []>
    : Graph_ForwardOp<mnemonic, traits # [Primitive]>;

def Graph_MapOp : Graph_PrimitiveOp<"map", [
    IsolatedFromAbove, Nonlinearity, Pointwise, SingleBlock]> {
  let summary = "Applies a scalar function to each element";
  let description = [{
    The body takes an f32 for each operand and yields one, and has only `arith`
    and `math` ops. Its gradient is derived from it.

    A tensor's features are its dimensions after the rows and the sequence, or
    all the dimensions of a parameter. An operand's features broadcast to the
    result's as in NumPy: they are aligned at the end, and an extent of 1
    stretches. An i32 input, such as the positions, has one number for each token.

    ```mlir
    %y = graph.map %x, %scale : (tensor<?x?x8x64xf32>, tensor<8x1xf32>) -> tensor<?x?x8x64xf32> {
    ^bb0(%a: f32, %s: f32):
      %t = math.tanh %a : f32
      %r = arith.mulf %t, %s : f32
      graph.yield %r : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_MapOperand>:$inputs);
  let results = (outs Graph_Features:$result);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::Type":$type,
      "::mlir::ValueRange":$inputs, "ScalarFunction":$body)>];
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, results) $region";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Graph_SumOp : Graph_PrimitiveOp<"sum", [Projection]> {
  let summary = "Sums over the dimensions along which the result would broadcast";
  let description = [{
    To sum over the last dimension, give the result an extent of 1 there. The
    gradient of a parameter also sums over the tokens, which a forward graph may
    not do. Over a dimension that is sharded, the result is a partial sum.
  }];
  let arguments = (ins Graph_Features:$input);
  let results = (outs Graph_Features:$result);
}

def Graph_MaxOp : Graph_PrimitiveOp<"max"> {
  let summary = "The maximum over the last dimension, which keeps an extent of 1";
  let description = [{
    Elements that tie share the gradient equally.
  }];
  let arguments = (ins Graph_Activation:$input);
  let results = (outs Graph_Activation:$result);
  let hasVerifier = 1;
}

def Graph_SplitOp : Graph_PrimitiveOp<"split"> {
  let summary = "Cuts the last dimension into consecutive parts";
  let arguments = (ins Graph_Activation:$input);
  let results = (outs Variadic<Graph_Activation>:$parts);
  let hasVerifier = 1;
}

def Graph_ConcatOp : Graph_PrimitiveOp<"concat"> {
  let summary = "Joins tensors along the last dimension";
  let arguments = (ins Variadic<Graph_Activation>:$parts);
  let results = (outs Graph_Activation:$result);
  let hasVerifier = 1;
}

def Graph_RegroupOp : Graph_PrimitiveOp<"regroup"> {
  let summary = "Gives each token's features another shape, such as heads";
  let arguments = (ins Graph_Activation:$input);
  let results = (outs Graph_Activation:$result);
  let hasVerifier = 1;
}

def Graph_StopGradientOp : Graph_PrimitiveOp<"stop_gradient", [Pointwise]> {
  let summary = "Its operand, as a constant: PyTorch's detach";
  let arguments = (ins Graph_Activation:$input);
  let results = (outs Graph_Activation:$result);
}

def Graph_FusedOp : Graph_Op<"fused", [
    IsolatedFromAbove, Pointwise, Pure, SingleBlock]> {
  let summary = "Maps and reductions that one generated kernel computes";
  let description = [{
    The body runs for each element of `domain`, to which the operands broadcast
    as a map's do. It may reduce over the last dimension, with `graph.across`.
    A result that lacks that dimension takes a value which is the same all along
    it. A result that lacks any other dimension is the sum over that one.

    With `packs`, the kernel writes its one result straight into the buffer of
    the all-to-all that sends it. With `unpacks`, it reads the operand of that
    index from the buffer of the all-to-all that brings it.
  }];
  let arguments = (ins Variadic<Graph_MapOperand>:$inputs,
                       TypeAttrOf<Graph_Features>:$domain, UnitAttr:$packs,
                       OptionalAttr<I64Attr>:$unpacks);
  let results = (outs Variadic<AnyTypeOf<[Graph_Features, Graph_Codes]>>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs `over` $domain (`packs` $packs^)? "
                       "(`unpacks` $unpacks^)? attr-dict `:` "
                       "functional-type($inputs, results) $region";
  let hasRegionVerifier = 1;
}

def Graph_AcrossOp : Graph_Op<"across", [Pure]> {
  let summary = "In a kernel's body, reduces a value over the last dimension";
  let arguments = (ins Graph_Reduction:$kind, F32:$input);
  let results = (outs F32:$result);
  let assemblyFormat = "$kind $input attr-dict";
}

def Graph_RotateOp : Graph_Op<"rotate", [Pure]> {
  let summary = "In a kernel's body, applies RoPE to a value";
  let description = [{
    The last dimension is a head, each of whose halves pairs with the other.
    `table` is the element of a `graph.rotary_table` that is as wide.
  }];
  let arguments = (ins F32:$input, F32:$table, UnitAttr:$inverse);
  let results = (outs F32:$result);
  let assemblyFormat = "$input `by` $table attr-dict";
}
