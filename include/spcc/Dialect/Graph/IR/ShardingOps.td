// Ops that change how a tensor is shared and leave its value alone.

def Graph_ShardOp : Graph_Op<"shard", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Annotates a value: splits one dimension over mesh axes";
  let description = [{
    The axes leave any other dimension, and become this one's fastest. All
    other axes stay, so the annotations of data, tensor and sequence parallelism
    combine. `graph-propagate` removes this op.
  }];
  let arguments = (ins AnyRankedTensor:$input, Graph_AxesAttr:$axes, I64Attr:$dim);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      "$input custom<Axes>($axes) `on` $dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_ReshardOp : Graph_Op<"reshard", [
    Pure, DeclareOpInterfaceMethods<GradientOpInterface>]> {
  let summary = "Changes a tensor's sharding, and not its value";
  let description = [{
    `graph-insert-collectives` turns this op into collectives and slices.
  }];
  let arguments = (ins AnyRankedTensor:$input);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

class Graph_CollectiveOp<string mnemonic, dag dims, string dimFormat>
    : Graph_Op<mnemonic, [Pure]> {
  let arguments = !con((ins AnyRankedTensor:$input, Graph_AxesAttr:$axes), dims);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input `over` $axes " # dimFormat #
                       " attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Graph_AllGatherOp
    : Graph_CollectiveOp<"all_gather", (ins I64Attr:$from), "`from` $from"> {
  let summary = "Gathers the ranks' blocks of dimension `from`";
  let description = [{
    `axes` must be the fastest axes of that dimension.
  }];
}

def Graph_ReduceScatterOp
    : Graph_CollectiveOp<"reduce_scatter", (ins I64Attr:$to), "`to` $to"> {
  let summary = "Adds up a partial sum, and leaves each rank a block of dimension `to`";
}

def Graph_AllReduceOp : Graph_CollectiveOp<"all_reduce", (ins), ""> {
  let summary = "Adds up a partial sum, and leaves each rank the total";
}

def Graph_SliceOp : Graph_CollectiveOp<"slice", (ins I64Attr:$to), "`to` $to"> {
  let summary = "Keeps each rank's own block of dimension `to`, with no communication";
}

def Graph_AllToAllOp : Graph_Op<"all_to_all", [Pure, AttrSizedOperandSegments]> {
  let summary = "Moves mesh axes from one dimension to another, for one or more tensors";
  let description = [{
    The tensors are sent in `chunks` equal parts of their tokens.

    The op can also apply RoPE, on the side where the heads are whole, as it
    packs or unpacks them. `turns` then has an entry for each tensor: 1 to
    rotate it by the next of `tables`, -1 for the inverse, and 0 to leave it.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, Graph_AxesAttr:$axes,
                       I64Attr:$from, I64Attr:$to,
                       Variadic<Graph_PerToken>:$tables,
                       OptionalAttr<DenseI32ArrayAttr>:$turns,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>,
                                         "1">:$chunks);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types,
      "::mlir::ValueRange":$inputs, "AxesAttr":$axes, "uint64_t":$from,
      "uint64_t":$to), [{
    build($_builder, $_state, types, inputs, axes, from, to, {}, nullptr);
  }]>];
  let assemblyFormat = [{
    $inputs `over` $axes `from` $from `to` $to
    (`rotating` `(` $tables^ `:` type($tables) `)`)? attr-dict
    `:` type($inputs) `to` type($outputs)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// One for each tensor.
    ::llvm::SmallVector<Rotation> getRotations();
    void setRotations(::llvm::ArrayRef<Rotation> rotations);
  }];
}
