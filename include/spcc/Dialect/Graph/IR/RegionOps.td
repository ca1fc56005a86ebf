// Ops that group other ops, to say how those are run. They change no value: a
// program computes the same with their bodies inlined.

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator, ParentOneOf<[
    "LayerOp", "TilesOp", "HeadGroupsOp", "MapOp", "FusedOp"]>]> {
  let summary = "Gives the results of the op around it";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins)>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 1;
}

class Graph_RegionOp<string mnemonic, string header>
    : Graph_Op<mnemonic, [
          GroupsOps, HasParent<"ProgramOp">, NoRegionArguments,
          SingleBlockImplicitTerminator<"YieldOp">]> {
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      header # " attr-dict-with-keyword $region (`:` type($outputs)^)?";
}

def Graph_LayerOp : Graph_RegionOp<"layer",
    "(`outer` $outer^)? (`backward` $backward^)?"> {
  let summary = "One layer's forward or backward pass";
  let description = [{
    ZeRO, recomputation and prefetching take a model a layer at a time. An
    `outer` layer holds what lies outside the repeated ones, such as the
    embedding or the output head, and is not recomputed.

    ```mlir
    %x = graph.layer outer {
      %0 = graph.embedding %table, %ids : (!table, !ids) -> !hidden
      graph.yield %0 : !hidden
    } : !hidden
    ```
  }];
  let arguments = (ins UnitAttr:$outer, UnitAttr:$backward);
  let hasVerifier = 1;
}

def Graph_TilesOp : Graph_RegionOp<"tiles", "`of` $tokens"> {
  let summary = "Runs token-wise ops on a tile of `tokens` tokens at a time";
  let description = [{
    Types inside are those of whole tensors, but a value that is not yielded
    only ever exists for one tile. A weight's gradient is summed over the tiles.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$tokens);
  let hasRegionVerifier = 1;
}

def Graph_HeadGroupsOp : Graph_RegionOp<"head_groups", "$count"> {
  let summary = "Runs attention on `count` groups of a rank's heads in turn";
  let description = [{
    The body is one op that mixes along the sequence. It may start with the
    all-to-all that brings that op's heads, and end with the one that sends its
    results back. Those are cut by the same groups, so that one group is sent
    while another is computed:

    ```
    communication   in 0   in 1          out 0         out 1
    compute                attention 0   attention 1
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count);
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    SequenceMixingOpInterface getMixer() {
      return *getOps<SequenceMixingOpInterface>().begin();
    }
    /// These two may be null.
    AllToAllOp getIncoming();
    AllToAllOp getOutgoing();
  }];
}
