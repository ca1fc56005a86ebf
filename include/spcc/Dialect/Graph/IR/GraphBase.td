// The graph dialect, its attributes and its types.

#ifndef SPCC_GRAPH_BASE_TD
#define SPCC_GRAPH_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::spcc::graph";
  let summary = "Training programs on global tensors";
  let description = [{
    Every op means the same whatever the mesh: shapes are global, and a
    tensor's encoding only says how the ranks share it. A tensor with a value
    per token has the rows of the batch as dimension 0 and the sequence as
    dimension 1.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = "void registerOperations();";
}

def Graph_InputRole : I32EnumAttr<"InputRole", "what an input holds", [
    I32EnumAttrCase<"Tokens", 0, "tokens">,
    I32EnumAttrCase<"Positions", 1, "positions">,
    I32EnumAttrCase<"Mask", 2, "mask">,
    I32EnumAttrCase<"Targets", 3, "targets">,
    I32EnumAttrCase<"Optimizer", 4, "optimizer">,
    I32EnumAttrCase<"Rankings", 5, "rankings">,
    I32EnumAttrCase<"TokenTypes", 6, "token_types">,
    I32EnumAttrCase<"Noise", 7, "noise">,
    I32EnumAttrCase<"IsLong", 8, "is_long">,
    I32EnumAttrCase<"IsToken", 9, "is_token">,
    I32EnumAttrCase<"RowWeights", 10, "row_weights">,
    I32EnumAttrCase<"Starts", 11, "starts">,
    I32EnumAttrCase<"AnswerRanks", 12, "answer_ranks">]> {
  let cppNamespace = "::spcc::graph";
}

def Graph_Function : I32EnumAttr<"Function", "an activation function", [
    I32EnumAttrCase<"Gelu", 0, "gelu">,
    I32EnumAttrCase<"GeluTanh", 1, "gelu_tanh">,
    I32EnumAttrCase<"Relu", 2, "relu">,
    I32EnumAttrCase<"Silu", 3, "silu">,
    I32EnumAttrCase<"Tanh", 4, "tanh">]> {
  let cppNamespace = "::spcc::graph";
}

def Graph_Reduction : I32EnumAttr<"Reduction", "how elements are combined", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">]> {
  let cppNamespace = "::spcc::graph";
}

def Graph_VariableKind : I32EnumAttr<"VariableKind", "what a variable holds", [
    I32EnumAttrCase<"Weight", 0, "weight">,
    I32EnumAttrCase<"Master", 1, "master">,
    I32EnumAttrCase<"Gradient", 2, "gradient">,
    I32EnumAttrCase<"Moment", 3, "moment">]> {
  let cppNamespace = "::spcc::graph";
}

class Graph_Attr<string name, string attrMnemonic>
    : AttrDef<Graph_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Graph_MeshAttr : Graph_Attr<"Mesh", "mesh"> {
  let summary = "The ranks of a job, as a grid with named axes";
  let description = [{
    `#graph.mesh<dp = 2, sp = 4, tp = 1>` has eight ranks, and the last axis
    varies fastest. A name means nothing to the dialect: only the passes that
    place an axis know what it is for.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$axes,
                        ArrayRefParameter<"int64_t">:$sizes);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The number of ranks in a group along `axes`. An axis that the mesh
    /// lacks has one rank.
    int64_t getSize(::llvm::ArrayRef<Axis> axes) const;
    Axis getAxis(::llvm::StringRef name) const {
      return Axis::get(getContext(), name);
    }
    int64_t getDegree(::llvm::StringRef name) const {
      return getSize(getAxis(name));
    }
  }];
}

def Graph_AxesAttr : Graph_Attr<"Axes", "axes"> {
  let summary = "Mesh axes, the slowest first: `sp*tp`, or `_` for none";
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Graph_ShardingAttr : Graph_Attr<"Sharding", "sharding"> {
  let summary = "How a tensor is split over the ranks";
  let description = [{
    In `#graph.sharding<[dp, sp*tp, _]>`, dimension 0 is cut into a block for
    each `dp` rank, and dimension 1 into a block for each `sp` rank and those
    again for each `tp` rank. A dimension that does not divide is padded with
    zeros at its end. Along an axis that is not named, the ranks hold copies.

    In `#graph.sharding<[dp, sp, _] partial <tp>>`, the tensor is the sum of
    what the `tp` ranks hold. Partial axes are sorted by the length of their
    names, and then alphabetically.

    In `#graph.sharding<[dp, sp*tp, _] interleaved 2>`, the sequence's fastest
    axis deals out tokens in two rounds. The tokens that a `tp` group shares,
    row after row, are cut into two chunks, and each rank has an equal run of
    each chunk. With ranks `a` and `b`:

    ```
    token           0 1 2 3 4 5 6 7
    plain           a a a a b b b b
    interleaved 2   a a b b a a b b
    ```
  }];
  let parameters = (ins ArrayRefParameter<"AxesAttr">:$dims,
                        OptionalParameter<"AxesAttr">:$partial,
                        DefaultValuedParameter<"int64_t", "0">:$rounds);
  let assemblyFormat = "`<` `[` custom<AxesList>($dims) `]` "
                       "(`partial` $partial^)? (`interleaved` $rounds^)? `>`";
  let genVerifyDecl = 1;
}

def Graph_CheckpointAttr : Graph_Attr<"Checkpoint", "checkpoint"> {
  let summary = "A parameter's name and shape in a checkpoint, and its initial value";
  let description = [{
    `aliases` are the other names of a tied tensor. A parameter may be part of a
    stored tensor: it then has the elements from `start` on, of the tensor or,
    if `transposed`, of its transpose.

    Random initial weights are normal with `mean` and `deviation`, plus a term
    that is uniform between `-bound` and `bound`. Two kinds of parameter start
    that way even in a pretrained model, if its weights lack them: a task's
    `head`, and a LoRA matrix, which names the tensor that it `adapts`. One
    with an `origin` starts as a copy of that tensor instead.

    With `nf4_span`, the parameter is quantised as it loads, into records of so
    many elements.

    With `expert_parts`, it is the matrices or the biases of a layer's experts,
    and each expert has so many parts, as gate and up are two. In the stored
    tensor, each expert's matrix may be `transposed`, and its parts' rows
    `interleaved`. A checkpoint may instead have a tensor for each part of each
    expert: `by_expert` has a name for each part, with `*` for the expert's
    number, and then again for each other spelling.

    A `router`'s matrix gets no adapter and is not quantised. A `buffer` is
    stored with the weights, but is no parameter in transformers.
  }];
  let parameters = (ins "::mlir::StringAttr":$name,
                        ArrayRefParameter<"int64_t">:$shape,
                        OptionalParameter<"::mlir::FloatAttr">:$mean,
                        OptionalParameter<"::mlir::FloatAttr">:$deviation,
                        OptionalParameter<"::mlir::FloatAttr">:$bound,
                        OptionalParameter<"::mlir::ArrayAttr">:$aliases,
                        DefaultValuedParameter<"bool", "false">:$head,
                        DefaultValuedParameter<"int64_t", "0">:$start,
                        DefaultValuedParameter<"bool", "false">:$transposed,
                        OptionalParameter<"::mlir::StringAttr">:$adapts,
                        OptionalParameter<"::mlir::StringAttr">:$origin,
                        DefaultValuedParameter<"int64_t", "0">:$nf4_span,
                        DefaultValuedParameter<"int64_t", "0">:$expert_parts,
                        DefaultValuedParameter<"bool", "false">:$interleaved,
                        OptionalParameter<"::mlir::ArrayAttr">:$by_expert,
                        DefaultValuedParameter<"bool", "false">:$router,
                        DefaultValuedParameter<"bool", "false">:$buffer);
  let builders = [AttrBuilderWithInferredContext<(ins "const CheckpointFields &":$fields), [{
    return $_get(fields.name.getContext(), fields.name, fields.shape, fields.mean,
                 fields.deviation, fields.bound, fields.aliases, fields.head,
                 fields.start, fields.transposed, fields.adapts, fields.origin,
                 fields.nf4Span, fields.expertParts, fields.interleaved,
                 fields.byExpert, fields.router, fields.buffer);
  }]>];
  let assemblyFormat = [{
    `<` $name `[` $shape `]` (`,` struct($mean, $deviation, $bound, $aliases,
        $head, $start, $transposed, $adapts, $origin, $nf4_span, $expert_parts,
        $interleaved, $by_expert, $router, $buffer)^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Matrices get weight decay and feed GEMMs; biases and norm weights do not.
    bool isMatrix() const { return getShape().size() > (getExpertParts() ? 2 : 1); }
    /// The name, and for a part of a tensor also its start.
    ::mlir::StringAttr getKey() const;
    CheckpointFields getFields() const;
  }];
}

def Graph_MemberAttr : Graph_Attr<"Member", "member"> {
  let summary = "A parameter in a ZeRO bucket, and its offset in each row";
  let parameters = (ins "CheckpointAttr":$checkpoint,
                        "::mlir::RankedTensorType":$tensor, "int64_t":$offset);
  let assemblyFormat = "`<` $checkpoint `:` $tensor `at` $offset `>`";
}

def Graph_Members : TypedArrayAttrBase<Graph_MemberAttr, "a bucket's members">;

def Graph_FactAttr : Graph_Attr<"Fact", "fact"> {
  let summary = "A value that the importer read from the model's config";
  let description = [{
    The runtime uses facts to check that weights fit a plan. It looks `paths` up
    in the weights' config, takes `fallback` if none is present, and refuses the
    weights unless the result is `value`.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$paths,
                        StringRefParameter<>:$fallback,
                        StringRefParameter<>:$value,
                        DefaultValuedParameter<"bool", "false">:$training);
  let assemblyFormat =
      "`<` `[` $paths `]` `or` $fallback `is` $value (`,` struct($training)^)? `>`";
}

def Graph_ModelAttr : Graph_Attr<"Model", "model"> {
  let summary = "The model that a graph was imported from";
  let description = [{
    `edits` is a JSON object, whose keys replace those of the exported config.
    `trained_length` is the longest document that its rotary positions are for.
    A checkpoint's tensor that is no parameter goes into the export unchanged if
    its name starts with one of `carried`, and with none of `dropped`.
  }];
  let parameters = (ins StringRefParameter<>:$source,
                        StringRefParameter<>:$config,
                        ArrayRefParameter<"FactAttr">:$facts,
                        OptionalParameter<"::mlir::StringAttr">:$edits,
                        DefaultValuedParameter<"int64_t", "0">:$trained_length,
                        OptionalParameter<"::mlir::ArrayAttr">:$carried,
                        OptionalParameter<"::mlir::ArrayAttr">:$dropped);
  let assemblyFormat = [{
    `<` $source `,` $config `,` `[` $facts `]`
        (`,` struct($edits, $trained_length, $carried, $dropped)^)? `>`
  }];
}

def Graph_DealAttr : Graph_Attr<"Deal", "deal"> {
  let summary = "How attention's heads are spread over the ranks";
  let description = [{
    `slots` is the most query heads that one of the `ranks` has, and `kv_slots`
    the most KV heads.
  }];
  let parameters = (ins "int64_t":$heads, "int64_t":$kv_heads, "int64_t":$ranks,
                        "int64_t":$slots, "int64_t":$kv_slots);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    /// The busiest rank's work, over an even share.
    double getImbalance() const {
      return static_cast<double>(getSlots() * getRanks()) / getHeads();
    }
  }];
}

def Graph_TargetsType : TypeDef<Graph_Dialect, "Targets"> {
  let mnemonic = "targets";
  let summary = "per-token targets";
  let description = [{
    What one token is to predict: any number of targets, each with a label, a
    weight and a slot.
    The weights normalise the loss over the whole optimizer step, so gradient
    accumulation and data parallelism only have to sum.
  }];
}

def Graph_Scalar : TensorRankOf<[F32], [0]>;
def Graph_Float : TensorRankOf<[F32, BF16], [0, 1, 2, 3, 4]>;
def Graph_Records : TensorRankOf<[I32], [2]>;
def Graph_Stored : AnyTypeOf<[Graph_Float, Graph_Records], "", "::mlir::RankedTensorType">;
def Graph_Sum : TensorRankOf<[F32], [0, 1, 2, 3, 4]>;
def Graph_Vector : TensorRankOf<[F32], [1, 2]>;
def Graph_Matrix : TensorRankOf<[F32, BF16], [2, 3, 4]>;
def Graph_Activation : TensorRankOf<[F32, BF16], [3, 4]>;
def Graph_Codes : TensorRankOf<[F8E4M3FN], [3, 4]>;
def Graph_Scales : TensorRankOf<[F32], [3]>;
def Graph_Heads : TensorRankOf<[F32, BF16], [4]>;
def Graph_PerToken : TensorRankOf<[F32], [2, 3]>;
def Graph_Slots : TensorRankOf<[F32], [2]>;
def Graph_Rankings : TensorRankOf<[F32], [3]>;
def Graph_Ids : TensorRankOf<[I32], [2]>;
def Graph_Mask : TensorRankOf<[I32], [3]>;
def Graph_Targets : TensorRankOf<[Graph_TargetsType], [2]>;

#endif // SPCC_GRAPH_BASE_TD
