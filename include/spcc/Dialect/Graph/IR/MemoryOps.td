// Ops that trade time for memory, and change no value.

def Graph_UnpackOp : Graph_Op<"unpack", [
    Pure, DeclareOpInterfaceMethods<GradientOpInterface>]> {
  let summary = "Takes parameters out of a ZeRO bucket";
  let description = [{
    A bucket is many parameters in one matrix, so that ranks can cut them evenly
    and send them together. It has one row, or one for each `tp` rank. In each
    row, a parameter's block lies flat from its offset on.
  }];
  let arguments = (ins Graph_Matrix:$bucket, DenseI64ArrayAttr:$offsets);
  let results = (outs Variadic<Graph_Float>:$members);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_PackOp : Graph_Op<"pack", [Pure]> {
  let summary = "The gradient of unpack: adds `terms` into a bucket of zeros";
  let arguments = (ins Variadic<Graph_Sum>:$terms, DenseI64ArrayAttr:$offsets);
  let results = (outs Graph_Sum:$bucket);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_WidenOp : Graph_Op<"widen", [
    Pure, DeclareOpInterfaceMethods<GradientOpInterface>]> {
  let summary = "Dequantises a bucket of frozen weights from NF4";
  let description = [{
    Each record is a scale and the 4-bit codes of `span` elements.
  }];
  let arguments = (ins Graph_Records:$records, I64Attr:$span);
  let results = (outs Graph_Matrix:$bucket);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_RoundOp : Graph_ComputeOp<"round"> {
  let summary = "Rounds weights to the compute precision, before they are gathered";
  let arguments = (ins Graph_Sum:$input);
  let results = (outs Graph_Float:$result);
}

class Graph_TransferOp<string mnemonic, string what>
    : Graph_Op<mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = what;
  let arguments = (ins Graph_Activation:$input);
  let results = (outs Graph_Activation:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_OffloadOp : Graph_TransferOp<"offload", "Copies an activation to the host's memory">;
def Graph_FetchOp : Graph_TransferOp<"fetch", "Brings an offloaded tensor back to the device">;
