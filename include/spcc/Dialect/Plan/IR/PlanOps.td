#ifndef SPCC_PLAN_OPS_TD
#define SPCC_PLAN_OPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "spcc/Dialect/Plan/IR/PlanBase.td"
include "spcc/Dialect/Plan/IR/PlanEnums.td"

class Plan_Type<string name, string typeMnemonic>
    : TypeDef<Plan_Dialect, name> {
  let mnemonic = typeMnemonic;
  let summary = typeMnemonic;
}

def Plan_BufferType : Plan_Type<"Buffer", "buffer">;
def Plan_ViewType : Plan_Type<"View", "view">;
def Plan_EventType : Plan_Type<"Event", "event">;

def InstructionOpInterface : OpInterface<"InstructionOpInterface"> {
  let cppNamespace = "::spcc::plan";
  let description = "Work on a stream: a launch, a collective or a transfer.";
  let methods = [
    InterfaceMethod<"The views that it only reads", "::mlir::OperandRange", "getReads">,
    InterfaceMethod<"The views that it writes, and may read too",
                    "::mlir::OperandRange", "getWrites">,
    InterfaceMethod<"The stream that it runs on", "::spcc::plan::Stream", "getStream">];
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

def Plan_ProgramOp : Plan_Op<"program", [
    NoRegionArguments, NoTerminator, SingleBlock,
    HasParent<"::mlir::ModuleOp">]> {
  let summary = "Instructions that the runtime replays in order";
  let arguments = (ins StrAttr:$name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name attr-dict-with-keyword $region";
}

def Plan_TilesOp : Plan_Op<"tiles", [
    NoRegionArguments, NoTerminator, SingleBlock, HasParent<"ProgramOp">]> {
  let summary = "Runs its body for `count` tiles of `size` tokens or targets";
  let description = [{
    With each tile after the first, a view's offset grows by its `step`, and any
    `min_targets` by `size`. A buffer in the body is a new one for each tile.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       ConfinedAttr<I64Attr, [IntPositive]>:$size);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count `of` $size attr-dict-with-keyword $region";
}

def Plan_BufferOp : Plan_Op<"buffer"> {
  let summary = "Device memory, which `plan-allocate` gives an offset in the arena";
  let description = [{
    One that is `on_host` holds optimizer state at its own offset in the host's
    memory. Only parameters and outputs look into it.
  }];
  let arguments = (ins Plan_BufferKind:$kind,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$bytes,
                       OptionalAttr<I64Attr>:$offset, UnitAttr:$on_host);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "$kind $bytes (`at` $offset^)? attr-dict";
  let extraClassDeclaration = [{
    /// Whether it lasts for the whole job, and does not belong to one program.
    bool lasts() { return ::mlir::isa<::mlir::ModuleOp>((*this)->getParentOp()); }
  }];
}

def Plan_ViewOp : Plan_Op<"view"> {
  let summary = "A strided tensor in a buffer";
  let description = [{
    A rank adds `shift_bytes` times its index along `shift_axes` to the offset.
    In `plan.tiles`, each tile adds `step` bytes.
  }];
  let arguments = (ins Plan_BufferType:$buffer, I64Attr:$offset,
                       TypeAttrOf<AnyStaticShapeMemRef>:$layout,
                       OptionalAttr<Graph_AxesAttr>:$shift_axes,
                       DefaultValuedAttr<I64Attr, "0">:$shift_bytes,
                       DefaultValuedAttr<I64Attr, "0">:$step);
  let results = (outs Plan_ViewType:$result);
  let assemblyFormat = "$buffer `[` $offset (`+` $shift_axes^ `*` $shift_bytes)? "
                       "`]` (`step` $step^)? attr-dict `:` $layout";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    BufferOp getBufferOp() { return getBuffer().getDefiningOp<BufferOp>(); }
    /// The size of the elements, without the gaps between them.
    int64_t getBytes();
    /// The same, with the gaps.
    int64_t getSpanBytes();
    /// In elements.
    ::llvm::SmallVector<int64_t> getStrides();
    bool isDense();
  }];
}

def Plan_LaunchOp : Plan_Op<"launch", [
    AttrSizedOperandSegments, InstructionOpInterface,
    ParentOneOf<["ProgramOp", "TilesOp"]>]> {
  let summary = "Runs a kernel on the compute stream";
  let description = [{
    The kernel's declaration gives the names of its arguments. The launch is
    skipped when the rank's micro-batch has fewer than `min_targets` targets.

    A `deferrable` one adds to a weight's gradient. Nothing reads that soon, so
    the launch can be delayed to where the compute stream would be idle.
  }];
  let arguments = (ins StrAttr:$kernel,
                       Variadic<Plan_ViewType>:$reads, StrArrayAttr:$read_names,
                       Variadic<Plan_ViewType>:$writes, StrArrayAttr:$write_names,
                       OptionalAttr<DictionaryAttr>:$scalars,
                       DefaultValuedAttr<I64Attr, "0">:$min_targets,
                       UnitAttr:$deferrable);
  let assemblyFormat = [{
    $kernel `` custom<NamedViews>($reads, $read_names)
    `->` custom<NamedViews>($writes, $write_names)
    (`with` $scalars^)? attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Stream getStream() { return Stream::Compute; }
    const ::sprun::kernels::KernelSpec &getDeclaration() {
      return *::sprun::kernels::findKernel(getKernel());
    }
    /// The name of the argument that an operand is.
    ::llvm::StringRef getArgumentName(unsigned operand);
    /// Null if the launch leaves the argument out.
    ViewOp findArgument(::llvm::StringRef name);
  }];
}

def Plan_KernelOp : Plan_Op<"kernel", [
    IsolatedFromAbove, SingleBlock, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A kernel to generate, which a launch of `generated` names by its number";
  let description = [{
    The body runs for each element of `domain`, with an f32 for each of `reads`,
    and yields one for each of `writes`. It may use `graph.across`. An operand
    has the domain's extents, or 1 where it broadcasts, and its address is a
    multiple of its entry in `alignments`.

    A write whose first extent is less than the domain's is a sum: the domain is
    cut into that many parts along its first dimension, and each is added up.
  }];
  let arguments = (ins I64Attr:$number, DenseI64ArrayAttr:$domain,
                       TypeArrayAttr:$reads, TypeArrayAttr:$writes,
                       DenseI64ArrayAttr:$alignments);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$number `over` $domain `reads` $reads `writes` $writes "
                       "`aligned` $alignments attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Those of the reads, and then those of the writes.
    ::llvm::SmallVector<::mlir::MemRefType> getLayouts();
  }];
}

def Plan_YieldOp : Plan_Op<"yield", [Terminator, HasParent<"KernelOp">]> {
  let summary = "Gives the values that a generated kernel writes";
  let arguments = (ins Variadic<F32>:$values);
  let assemblyFormat = "$values attr-dict";
}

def Plan_CollectiveOp : Plan_Op<"collective", [
    InstructionOpInterface, ParentOneOf<["ProgramOp", "TilesOp"]>]> {
  let summary = "A collective among the ranks that differ only along `axes`";
  let description = [{
    With `in first micro_batch` or `in last micro_batch`, it is skipped in a
    step's other micro-batches. `min_targets` is as for a launch.
  }];
  let arguments = (ins Plan_CollectiveKind:$kind, Graph_AxesAttr:$axes,
                       Plan_ViewType:$send, Plan_ViewType:$receive,
                       Plan_Stream:$stream,
                       DefaultValuedAttr<I64Attr, "0">:$min_targets,
                       DefaultValuedAttr<Plan_MicroBatches,
                                         "MicroBatches::Every">:$micro_batches);
  let assemblyFormat = "$kind `over` $axes $send `->` $receive `on` $stream "
                       "(`in` $micro_batches^ `micro_batch`)? attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getReads() { return getOperands().take_front(); }
    ::mlir::OperandRange getWrites() { return getOperands().take_back(); }
  }];
}

def Plan_TransferOp : Plan_Op<"transfer", [
    InstructionOpInterface, HasParent<"ProgramOp">]> {
  let summary = "Copies a dense view to or from the host's memory, on the copy stream";
  let arguments = (ins Plan_ViewType:$view, UnitAttr:$to_host, I64Attr:$host_offset);
  let assemblyFormat = "$view (`to` $to_host^) : (`from`)? $host_offset attr-dict";
  let extraClassDeclaration = [{
    ::mlir::OperandRange getReads() { return (*this)->getOperands().take_front(getToHost()); }
    ::mlir::OperandRange getWrites() { return (*this)->getOperands().drop_front(getToHost()); }
    Stream getStream() { return Stream::Copy; }
  }];
}

def Plan_RecordOp : Plan_Op<"record", [HasParent<"ProgramOp">]> {
  let summary = "Records an event on a stream";
  let arguments = (ins Plan_Stream:$stream);
  let results = (outs Plan_EventType:$event);
  let assemblyFormat = "`on` $stream attr-dict";
}

def Plan_WaitOp : Plan_Op<"wait", [HasParent<"ProgramOp">]> {
  let summary = "Makes a stream wait for an event";
  let arguments = (ins Plan_EventType:$event, Plan_Stream:$stream);
  let assemblyFormat = "$event `on` $stream attr-dict";
}

// A view that the runtime knows as one rank's block of a global tensor. With
// `cut`, the view is a bucket's part along those axes, and the block lies in the
// bucket from `start` on.
class Plan_ShardOp<string mnemonic, dag own, string parent>
    : Plan_Op<mnemonic, [HasParent<parent>]> {
  let arguments = !con(own, (ins Plan_ViewType:$view,
                                 TypeAttrOf<AnyStaticShapeTensor>:$global,
                                 OptionalAttr<Graph_AxesAttr>:$cut,
                                 DefaultValuedAttr<I64Attr, "0">:$start));
  let assemblyFormat = "$name $view `of` $global attr-dict";
  let hasVerifier = 1;
}

def Plan_InputOp : Plan_ShardOp<"input",
    (ins StrAttr:$name, OptionalAttr<I64Attr>:$limit,
         OptionalAttr<I64Attr>:$window, UnitAttr:$bidirectional,
         OptionalAttr<I64Attr>:$pad_token, OptionalAttr<F64Attr>:$fallback,
         OptionalAttr<F64Attr>:$padding, OptionalAttr<StrAttr>:$needed_by),
    "::mlir::ModuleOp"> {
  let summary = "A view that the runtime fills for each micro-batch or step";
  let description = [{
    The runtime refuses a value that is not below `limit`. `window` and
    `bidirectional` describe a mask, and `pad_token` positions, as in
    `graph.input`. `fallback`, `padding` and `needed_by` are as in `graph.field`.
  }];
}

def Plan_ParameterOp : Plan_ShardOp<"parameter",
    (ins Graph_CheckpointAttr:$name, UnitAttr:$frozen), "::mlir::ModuleOp"> {
  let summary = "Weights that the runtime loads and exports";
  let description = [{
    The view is this rank's block of the tensor `global`. With `cut`, it is the
    rank's part of a ZeRO bucket that is split over those axes, and the block
    lies in the bucket from element `start` on.
  }];
}

def Plan_OutputOp : Plan_ShardOp<"output", (ins StrAttr:$name), "ProgramOp"> {
  let summary = "A view that the runtime can read until the next program runs";
  let description = [{
    `global`, `cut` and `start` are as in `plan.parameter`.
  }];
}

def Plan_ConstantOp : Plan_Op<"constant", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "Data that the runtime writes once, at load";
  let arguments = (ins Plan_ViewType:$view,
                       AnyAttrOf<[DenseI32ArrayAttr, DenseF32ArrayAttr]>:$data);
  let assemblyFormat = "$view `=` $data attr-dict";
  let hasVerifier = 1;
}

#endif // SPCC_PLAN_OPS_TD
