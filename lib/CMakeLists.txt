add_library(spcc_compiler STATIC
  Codegen/CodeBuilder.cpp
  Codegen/Codegen.cpp
  Codegen/Entries.cpp
  Codegen/Expand.cpp
  Codegen/Items.cpp
  Codegen/Link.cpp
  Codegen/MachineCode.cpp
  Codegen/Schedule.cpp
  Conversion/GraphToPlan/AllToAll.cpp
  Conversion/GraphToPlan/AttentionSinks.cpp
  Conversion/GraphToPlan/Bufferize.cpp
  Conversion/GraphToPlan/EmitGenerated.cpp
  Conversion/GraphToPlan/Emitter.cpp
  Conversion/GraphToPlan/ExpertAdapter.cpp
  Conversion/GraphToPlan/LowerAttention.cpp
  Conversion/GraphToPlan/LowerCollectives.cpp
  Conversion/GraphToPlan/LowerExperts.cpp
  Conversion/GraphToPlan/LowerFp8.cpp
  Conversion/GraphToPlan/LowerLogProbs.cpp
  Conversion/GraphToPlan/LowerLayers.cpp
  Conversion/GraphToPlan/LowerLinear.cpp
  Conversion/GraphToPlan/LowerMemory.cpp
  Conversion/GraphToPlan/LowerPrimitives.cpp
  Conversion/GraphToPlan/LowerRanking.cpp
  Conversion/GraphToPlan/LowerRecurrent.cpp
  Conversion/GraphToPlan/LowerRegions.cpp
  Conversion/GraphToPlan/LowerRouting.cpp
  Conversion/GraphToPlan/LowerState.cpp
  Conversion/GraphToPlan/LowerTargets.cpp
  Conversion/GraphToPlan/LowerVocabulary.cpp
  Conversion/GraphToPlan/Logits.cpp
  Conversion/GraphToPlan/Lowering.cpp
  Conversion/GraphToPlan/Staging.cpp
  Conversion/GraphToPlan/Targets.cpp
  Conversion/GraphToPlan/View.cpp
  Cost/CostModel.cpp
  Cost/Hardware.cpp
  Cost/Nodes.cpp
  Cost/Reserve.cpp
  Dialect/Graph/IR/Derivatives.cpp
  Dialect/Graph/IR/ExpertOps.cpp
  Dialect/Graph/IR/Fp8.cpp
  Dialect/Graph/IR/GraphDialect.cpp
  Dialect/Graph/IR/GraphOps.cpp
  Dialect/Graph/IR/LossGradients.cpp
  Dialect/Graph/IR/LossOps.cpp
  Dialect/Graph/IR/MemoryOps.cpp
  Dialect/Graph/IR/ModelOps.cpp
  Dialect/Graph/IR/OpGradients.cpp
  Dialect/Graph/IR/OpRules.cpp
  Dialect/Graph/IR/PrimitiveGradients.cpp
  Dialect/Graph/IR/PrimitiveOps.cpp
  Dialect/Graph/IR/ProgramOps.cpp
  Dialect/Graph/IR/RecurrentOps.cpp
  Dialect/Graph/IR/RegionOps.cpp
  Dialect/Graph/IR/Regions.cpp
  Dialect/Graph/IR/Scalar.cpp
  Dialect/Graph/IR/Sharding.cpp
  Dialect/Graph/IR/ShardingOps.cpp
  Dialect/Graph/IR/ShardingRule.cpp
  Dialect/Graph/Transforms/Activations.cpp
  Dialect/Graph/Transforms/AddAdapters.cpp
  Dialect/Graph/Transforms/Backward.cpp
  Dialect/Graph/Transforms/Buckets.cpp
  Dialect/Graph/Transforms/CheckForward.cpp
  Dialect/Graph/Transforms/CheckMesh.cpp
  Dialect/Graph/Transforms/ChunkAllToAlls.cpp
  Dialect/Graph/Transforms/CombineAllToAlls.cpp
  Dialect/Graph/Transforms/DataParallel.cpp
  Dialect/Graph/Transforms/DealRecurrentHeads.cpp
  Dialect/Graph/Transforms/Differentiate.cpp
  Dialect/Graph/Transforms/Elements.cpp
  Dialect/Graph/Transforms/ExpertAdapters.cpp
  Dialect/Graph/Transforms/ExpertParallel.cpp
  Dialect/Graph/Transforms/FuseHeads.cpp
  Dialect/Graph/Transforms/FuseMaps.cpp
  Dialect/Graph/Transforms/FuseResiduals.cpp
  Dialect/Graph/Transforms/FuseRope.cpp
  Dialect/Graph/Transforms/FuseRounding.cpp
  Dialect/Graph/Transforms/FusedBody.cpp
  Dialect/Graph/Transforms/HeadDeal.cpp
  Dialect/Graph/Transforms/InlineLayers.cpp
  Dialect/Graph/Transforms/InsertCollectives.cpp
  Dialect/Graph/Transforms/InterleaveTokens.cpp
  Dialect/Graph/Transforms/LowerAttention.cpp
  Dialect/Graph/Transforms/MarkFp8.cpp
  Dialect/Graph/Transforms/MarkLayers.cpp
  Dialect/Graph/Transforms/MergeLinears.cpp
  Dialect/Graph/Transforms/ModulePatterns.cpp
  Dialect/Graph/Transforms/OffloadOptimizer.cpp
  Dialect/Graph/Transforms/Optimizer.cpp
  Dialect/Graph/Transforms/ParameterLayers.cpp
  Dialect/Graph/Transforms/Prefetch.cpp
  Dialect/Graph/Transforms/PrepareRouting.cpp
  Dialect/Graph/Transforms/Propagate.cpp
  Dialect/Graph/Transforms/Quantise.cpp
  Dialect/Graph/Transforms/Recompute.cpp
  Dialect/Graph/Transforms/ScoreTokens.cpp
  Dialect/Graph/Transforms/Sharder.cpp
  Dialect/Graph/Transforms/Specialise.cpp
  Dialect/Graph/Transforms/TensorParallel.cpp
  Dialect/Graph/Transforms/TileMlp.cpp
  Dialect/Graph/Transforms/Ulysses.cpp
  Dialect/Graph/Transforms/UseFp8.cpp
  Dialect/Graph/Transforms/Zero.cpp
  Dialect/Plan/IR/Launches.cpp
  Dialect/Plan/IR/PlanDialect.cpp
  Dialect/Plan/IR/PlanOps.cpp
  Dialect/Plan/Transforms/Accesses.cpp
  Dialect/Plan/Transforms/Allocate.cpp
  Dialect/Plan/Transforms/ApplyWinners.cpp
  Dialect/Plan/Transforms/FillWaits.cpp
  Dialect/Plan/Transforms/Liveness.cpp
  Dialect/Plan/Transforms/MergeUpdate.cpp
  Dialect/Plan/Transforms/NarrowGradients.cpp
  Dialect/Plan/Transforms/NarrowSum.cpp
  Dialect/Plan/Transforms/Packing.cpp
  Dialect/Plan/Transforms/Schedule.cpp
  Dialect/Plan/Transforms/SplitMatmuls.cpp
  Dialect/Plan/Transforms/SpreadUpdate.cpp
  Dialect/Plan/Transforms/StartSums.cpp
  Dialect/Plan/Transforms/UnrollTiles.cpp
  Import/Bert.cpp
  Import/BiasedMixture.cpp
  Import/Config.cpp
  Import/DeepSeek.cpp
  Import/DeltaNet.cpp
  Import/Gemma.cpp
  Import/Gemma4.cpp
  Import/Gemma4Heads.cpp
  Import/Glm.cpp
  Import/Gpt2.cpp
  Import/GptOss.cpp
  Import/Granite.cpp
  Import/Import.cpp
  Import/Lfm.cpp
  Import/Llama.cpp
  Import/Mistral.cpp
  Import/Mixture.cpp
  Import/ModelBuilder.cpp
  Import/ModelBuilderExperts.cpp
  Import/ModelBuilderLosses.cpp
  Import/ModelBuilderRecurrent.cpp
  Import/ModernBert.cpp
  Import/Olmo.cpp
  Import/Phi.cpp
  Import/Qwen.cpp
  Import/QwenHybrid.cpp
  Import/Readers.cpp
  Import/Roberta.cpp
  Import/Rope.cpp
  Import/RopeSection.cpp
  Import/SmolLm.cpp
  Import/Tasks.cpp
  Import/TokenLosses.cpp
  Import/Vocabulary.cpp
  Import/Wrappers.cpp
  Pipeline/AdapterOptions.cpp
  Pipeline/Driver.cpp
  Pipeline/JobOptions.cpp
  Pipeline/LinkWarnings.cpp
  Pipeline/Pipeline.cpp
  Pipeline/Registration.cpp
  Search/Advice.cpp
  Search/Bounds.cpp
  Search/Explorer.cpp
  Search/Gathering.cpp
  Search/Ladder.cpp
  Search/Search.cpp
  Search/Trial.cpp
  Target/Charts.cpp
  Target/Declarations.cpp
  Target/MemoryUse.cpp
  Target/Page.cpp
  Target/PlanWriter.cpp
  Target/Rates.cpp
  Target/Report.cpp
)

# The known devices are built in, so that spcc needs no file beside it.
foreach(device a100 b200 cpu h100 h200 l40s rtx4090)
  set(file Cost/devices/${device}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} description)
  string(APPEND devices "{\"${device}\", R\"(${description})\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/Devices.inc CONTENT "${devices}" @ONLY)
set_source_files_properties(Cost/Hardware.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_dependencies(spcc_compiler spcc_generated)
target_include_directories(spcc_compiler PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(spcc_compiler SYSTEM PUBLIC
  ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS})
target_link_libraries(spcc_compiler PUBLIC
  sprun_options sprun_plan
  MLIRArithDialect MLIRDialectUtils MLIRIR MLIRInferTypeOpInterface MLIRMathDialect
  MLIRParser MLIRPass
  MLIRSideEffectInterfaces MLIRTransforms MLIRTransformUtils)
# For generated kernels.
target_link_libraries(spcc_compiler PRIVATE
  MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation
  MLIRControlFlowToLLVM MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM
  MLIRMathTransforms MLIRSCFToControlFlow)

target_precompile_headers(spcc_compiler PRIVATE ${SPCC_COMMON_HEADERS}
  <llvm/ADT/MapVector.h> <llvm/ADT/StringExtras.h> <llvm/ADT/TypeSwitch.h>
  <mlir/Bytecode/BytecodeOpInterface.h> <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h> <mlir/IR/OpImplementation.h>
  <mlir/Interfaces/InferTypeOpInterface.h> <mlir/Interfaces/SideEffectInterfaces.h>
  <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h>)
batch_by_folder(spcc_compiler)
