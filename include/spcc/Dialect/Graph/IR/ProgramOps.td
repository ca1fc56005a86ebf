// Programs, and the values that enter them, leave them and outlive them.

def Graph_ProgramOp : Graph_Op<"program", [
    IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock, Symbol,
    HasParent<"::mlir::ModuleOp">]> {
  let summary = "A sequence of ops, with no control flow";
  let description = [{
    A model is one program, `@forward`, with a scalar output named `loss`.
    Its other scalar outputs are summed over a step's micro-batches too.
    Differentiation replaces it with the programs that the runtime calls.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Graph_InputOp : Graph_Op<"input", [Pure]> {
  let summary = "A tensor that the runtime fills";
  let description = [{
    | role | type | holds |
    |---|---|---|
    | `tokens` | `tensor<?x?xi32>` | token ids |
    | `positions` | `tensor<?x?xi32>` | each token's position in its document |
    | `token_types` | `tensor<?x?xi32>` | each token's segment |
    | `is_long` | `tensor<?x?xi32>` | 1 where a token's document is longer than `window`, and otherwise 0 |
    | `is_token` | `tensor<?x?xi32>` | 0 for padding, and otherwise 1 |
    | `row_weights` | `tensor<?x1xf32>` | each row's share of the step's loss |
    | `noise` | `tensor<?x?xi32>` | a random number for each token, for dropout |
    | `mask` | `tensor<?x5x?xi32>` | a causal flag and two intervals of hidden queries for each key |
    | `targets` | `tensor<?x?x!graph.targets>` | what each token is to predict |
    | `rankings` | `tensor<?x4x?xf32>` | for each slot, its answer's place in its group |
    | `answer_ranks` | `tensor<?x?xi32>` | in an answer, how many answers to its prompt are better; otherwise 0 |
    | `optimizer` | `tensor<8xf32>` | this step's AdamW settings |

    In a mask with a `window`, a query sees that many positions, its own last.
    Specialisation marks the masks of an encoder's task as `bidirectional`.

    Positions with a `pad_token` are RoBERTa's: that token has its own id as its
    position, and a document's other tokens count on from that id.
  }];
  let arguments = (ins Graph_InputRole:$role, OptionalAttr<I64Attr>:$window,
                       OptionalAttr<I64Attr>:$pad_token, UnitAttr:$bidirectional);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$role attr-dict `:` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// What the plan calls it.
    std::string getInputName();
  }];
}

def Graph_ParameterOp : Graph_Op<"parameter"> {
  let summary = "A weight of the model";
  let description = [{
    `axes` names each dimension. Tensor parallelism splits those named `vocab`,
    `heads`, `kv_heads` and `mlp`. The type may reshape the checkpoint's tensor.

    A `frozen` parameter keeps the value that the job started with. If it has
    the name of a trained one, it is a copy of that, as DPO's reference is.

    The other attributes are the compiler's own. Parameters of one `group` are
    stored one after another. A ZeRO bucket lists its parameters as `members`.
    Its master weights and moments are also split over the `state` axes, and
    with `scatters` so is its gradient. A bucket of i32 holds records of NF4.
  }];
  let arguments = (ins Graph_CheckpointAttr:$checkpoint, StrArrayAttr:$axes,
                       OptionalAttr<StrAttr>:$group, UnitAttr:$frozen,
                       OptionalAttr<Graph_Members>:$members,
                       OptionalAttr<Graph_AxesAttr>:$state, UnitAttr:$scatters);
  let results = (outs Graph_Stored:$result);
  let assemblyFormat = "$checkpoint $axes attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_OutputOp : Graph_Op<"output"> {
  let summary = "A value that the runtime can read after the program";
  let description = [{
    A ZeRO bucket gives an output for each of its `members`, with `name` as the
    prefix of the member's name.
  }];
  let arguments = (ins StrAttr:$name, Graph_Sum:$value,
                       OptionalAttr<Graph_Members>:$members);
  let assemblyFormat = "$name $value attr-dict `:` type($value)";
}

def Graph_VariableOp : Graph_Op<"variable", [
    Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A tensor that keeps its value between programs";
  let description = [{
    The runtime loads and exports the variables that have a `checkpoint`. No
    program changes one that is `frozen`. Variables of one kind and `group` are
    stored one after another.

    One that is `on_host` passes through the device whenever it is used.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Graph_VariableKind:$kind,
                       TypeAttrOf<Graph_Stored>:$type,
                       OptionalAttr<Graph_CheckpointAttr>:$checkpoint,
                       OptionalAttr<StrAttr>:$group, UnitAttr:$frozen,
                       OptionalAttr<Graph_Members>:$members, UnitAttr:$on_host);
  let assemblyFormat = "$kind $sym_name `:` $type attr-dict";
  let hasVerifier = 1;
}

class Graph_VariableUserOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [
          DeclareOpInterfaceMethods<SymbolUserOpInterface>]>;

def Graph_ReadOp : Graph_VariableUserOp<"read"> {
  let summary = "The value of a variable";
  let description = [{
    With `consume`, the variable is undefined until it is next cleared or
    assigned, so the reader may work in its memory.
  }];
  let arguments = (ins FlatSymbolRefAttr:$variable, UnitAttr:$consume);
  let results = (outs Res<Graph_Stored, "", [MemRead]>:$result);
  let assemblyFormat =
      "(`consume` $consume^)? $variable attr-dict `:` type($result)";
}

def Graph_AssignOp : Graph_VariableUserOp<"assign"> {
  let summary = "Rounds a value to a variable's precision and stores it";
  let arguments = (ins Graph_Float:$value, FlatSymbolRefAttr:$variable);
  let assemblyFormat = "$value `to` $variable attr-dict `:` type($value)";
}

def Graph_AccumulateOp : Graph_VariableUserOp<"accumulate"> {
  let summary = "Adds a value to a variable; both may be partial sums";
  let arguments = (ins Graph_Sum:$value, FlatSymbolRefAttr:$variable);
  let assemblyFormat = "$value `into` $variable attr-dict `:` type($value)";
}

def Graph_ClearOp : Graph_VariableUserOp<"clear"> {
  let summary = "Sets a variable to zero";
  let arguments = (ins FlatSymbolRefAttr:$variable);
  let assemblyFormat = "$variable attr-dict";
}
