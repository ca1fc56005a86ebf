cmake_minimum_required(VERSION 3.25.2)
project(sprun LANGUAGES CXX)
include(Settings.cmake)

option(SPRUN_WITH_CPU "Build the CPU backend (oneDNN, Highway, OpenMP)" ON)
option(SPRUN_WITH_MPI "Build the module for jobs of several ranks" ON)

find_package(CLI11 REQUIRED)
find_package(flatbuffers REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema/plan_generated.h
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums
          --gen-object-api -o ${generated}/schema
          ${CMAKE_CURRENT_SOURCE_DIR}/schema/plan.fbs
  DEPENDS schema/plan.fbs)
# The schema as data, by which a plan file's structure is checked.
add_custom_command(
  OUTPUT ${generated}/reflection/plan_bfbs_generated.h
  COMMAND flatbuffers::flatc --cpp --bfbs-gen-embed -o ${generated}/reflection
          ${CMAKE_CURRENT_SOURCE_DIR}/schema/plan.fbs
  DEPENDS schema/plan.fbs)

# These three libraries are the compiler's too.
add_library(sprun_support STATIC
  ${generated}/schema/plan_generated.h
  formats/FileWatch.cpp
  formats/Safetensors.cpp
  support/Error.cpp
  support/Files.cpp
  support/Json.cpp
  support/JsonLine.cpp
  support/ModelLocation.cpp
  support/Quantisation.cpp
  support/Text.cpp)
target_include_directories(sprun_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(sprun_support SYSTEM PUBLIC
  ${generated} ${XXHASH_INCLUDE_DIR})
target_link_libraries(sprun_support PUBLIC
  flatbuffers::flatbuffers fmt::fmt nlohmann_json::nlohmann_json
  ${XXHASH_LIBRARY})

include(../tools/options/Generate.cmake)
generate_options(${generated}/options)
add_library(sprun_options STATIC
  options/CommandLine.cpp
  options/JobFile.cpp
  options/MissingInputs.cpp
  options/Option.cpp
  options/OptionTable.cpp
  options/OptionTypes.cpp
  options/OptionValue.cpp
  options/RecipeKeys.cpp
  options/Spelling.cpp
  options/Yaml.cpp)
target_compile_definitions(sprun_options PRIVATE SPCC_VERSION="${SPCC_VERSION}")
target_link_libraries(sprun_options PUBLIC sprun_support
                      PRIVATE CLI11::CLI11 yaml-cpp::yaml-cpp)

add_library(sprun_plan STATIC
  ${generated}/reflection/plan_bfbs_generated.h
  plan/BufferUses.cpp
  plan/Candidates.cpp
  plan/ExpertLayout.cpp
  plan/Fusions.cpp
  plan/GeneratedKernels.cpp
  plan/Hazards.cpp
  plan/KernelSignatures.cpp
  plan/Mesh.cpp
  plan/MicroBatchPlace.cpp
  plan/PlanChecker.cpp
  plan/PlanFile.cpp
  plan/PlanStructure.cpp
  plan/Reserve.cpp
  plan/StoredTensors.cpp
  plan/TrainingContract.cpp
  plan/Upgrade.cpp
  plan/Work.cpp
  schema/kernels/KernelTable.cpp)
target_link_libraries(sprun_plan PUBLIC sprun_support)

add_library(sprun_runtime STATIC
  backend/Backend.cpp
  backend/HopperCheck.cpp
  checkpoint/CheckpointReader.cpp
  checkpoint/CheckpointWriter.cpp
  checkpoint/Manifest.cpp
  checkpoint/StateReader.cpp
  cli/Eval.cpp
  cli/Export.cpp
  cli/GpuReport.cpp
  cli/Inspect.cpp
  cli/Main.cpp
  cli/MaskPicture.cpp
  cli/Measure.cpp
  cli/Ranks.cpp
  cli/Request.cpp
  cli/SelfTest.cpp
  cli/Serve.cpp
  cli/TokenScoreFile.cpp
  cli/Train.cpp
  data/BatchBuilder.cpp
  data/BatchShape.cpp
  data/BestFit.cpp
  data/FieldReader.cpp
  data/ForeignKeys.cpp
  data/JsonLines.cpp
  data/JsonRecord.cpp
  data/Loader.cpp
  data/LossInputs.cpp
  data/Masking.cpp
  data/MemoryDataset.cpp
  data/MicroBatches.cpp
  data/Mixture.cpp
  data/Packer.cpp
  data/PlanTask.cpp
  data/PrefixOrder.cpp
  data/PrefixTrees.cpp
  data/RandomBatch.cpp
  data/RecordFields.cpp
  data/RecordStream.cpp
  data/RowMask.cpp
  data/SharedPath.cpp
  data/StoreOrigin.cpp
  data/StoreShard.cpp
  data/TokenStore.cpp
  data/TrainingTask.cpp
  data/tasks/Classification.cpp
  data/tasks/Documents.cpp
  data/tasks/Dpo.cpp
  data/tasks/LanguageModel.cpp
  data/tasks/MaskedLanguageModel.cpp
  data/tasks/Preferences.cpp
  data/tasks/RewardModel.cpp
  engine/Device.cpp
  engine/DeviceMemory.cpp
  engine/Engine.cpp
  engine/ExpertLoad.cpp
  engine/Export.cpp
  engine/Feeder.cpp
  engine/LinkRates.cpp
  engine/Metrics.cpp
  engine/OperationCounter.cpp
  engine/TensorFile.cpp
  engine/TokenScores.cpp
  engine/Tuner.cpp
  engine/UpdateSettings.cpp
  engine/Workbench.cpp
  exec/BesideCopies.cpp
  exec/Executor.cpp
  exec/RowParts.cpp
  exec/Shards.cpp
  model/ExportedConfig.cpp
  model/FoundTensors.cpp
  model/GrownVocabulary.cpp
  model/LowRankTerm.cpp
  model/ModelFolder.cpp
  model/Nf4Weights.cpp
  model/OlderModel.cpp
  model/Peft.cpp
  model/Pretrained.cpp
  model/Reference.cpp
  model/StoredExperts.cpp
  model/TokenizerMatch.cpp
  model/WeightFiles.cpp
  model/WeightSource.cpp
  serve/CallRecords.cpp
  serve/Client.cpp
  serve/Connection.cpp
  serve/Listener.cpp
  serve/RepeatedExport.cpp
  serve/SavedEngine.cpp
  serve/Server.cpp
  support/LineReader.cpp
  support/Module.cpp
  support/StopRequest.cpp
  train/BestStep.cpp
  train/Corpus.cpp
  train/Course.cpp
  train/DataRules.cpp
  train/Evaluate.cpp
  train/FirstWeights.cpp
  train/FolderLock.cpp
  train/LengthWarning.cpp
  train/LossOptions.cpp
  train/Preflight.cpp
  train/ReferenceChoice.cpp
  train/Resumption.cpp
  train/RunFolder.cpp
  train/RunSettings.cpp
  train/Schedule.cpp
  train/Trainer.cpp
  train/UnlearnableLabels.cpp
  train/log/Console.cpp
  train/log/EventFile.cpp
  train/log/Progress.cpp
  train/log/RunLog.cpp
  train/log/Trace.cpp
  world/Agreement.cpp
  world/ControlGroups.cpp
  world/Host.cpp
  world/Launcher.cpp
  world/RankProcess.cpp
  world/World.cpp)
target_link_libraries(sprun_runtime PUBLIC sprun_options sprun_plan
                      PRIVATE simdjson::simdjson Threads::Threads ${CMAKE_DL_LIBS})

target_precompile_headers(sprun_support PRIVATE ${SPCC_COMMON_HEADERS})
foreach(library sprun_options sprun_plan sprun_runtime)
  target_precompile_headers(${library} REUSE_FROM sprun_support)
endforeach()
foreach(library sprun_support sprun_options sprun_plan sprun_runtime)
  batch_by_folder(${library})
  # A precompiled header serves only files with its flags, such as -pthread.
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()

add_executable(sprun ../tools/sprun/sprun.cpp)
target_link_libraries(sprun PRIVATE sprun_runtime)

set(mpirun mpirun)
if(SPRUN_WITH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  set(mpirun ${MPIEXEC_EXECUTABLE})
  add_library(sprun_mpi MODULE world/MpiWorld.cpp world/RollCall.cpp)
  target_link_libraries(sprun_mpi PRIVATE sprun_support MPI::MPI_CXX Threads::Threads)
  batch_by_folder(sprun_mpi)
  add_dependencies(sprun sprun_mpi)
endif()
set_source_files_properties(world/Launcher.cpp PROPERTIES
  COMPILE_DEFINITIONS SPRUN_DEFAULT_MPIRUN="${mpirun}")

if(SPRUN_WITH_CPU)
  add_subdirectory(backend/cpu)
  add_dependencies(sprun sprun_cpu)
endif()
if(SPRUN_WITH_CUDA)
  add_subdirectory(backend/cuda)
endif()

include(Install.cmake)
